"""Replaces the C functions that one Cython module exports to the others.

They fetch those from its `__pyx_capi__` as they are imported, so this must come first.
"""

import ctypes
import os
import traceback

_api = ctypes.pythonapi
_signature_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", _api))
_new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", _api))


def _c_type(declared):
    if declared.strip().startswith("PyObject"):
        return ctypes.py_object
    if any(word in declared for word in ("*", "intptr_t", "size_t")):
        return ctypes.c_ssize_t
    if declared.strip() == "float":
        return ctypes.c_float
    return ctypes.c_uint if "unsigned" in declared else ctypes.c_int


def replace(module, name, function):
    """`function` gets as many arguments as it names: Cython appends some of its own."""
    count = function.__code__.co_argcount

    def call(*args):
        try:
            return function(*args[:count])
        except BaseException:  # ctypes would drop it, and hand Cython an undefined result
            os.write(2, traceback.format_exc().encode())
            os.abort()

    setattr(module, name, function)
    if name in module.__pyx_capi__:
        signature = _signature_of(module.__pyx_capi__[name])
        result, _, parameters = signature.decode().rstrip(")").partition("(")
        types = [_c_type(each) for each in parameters.split(",") if each.strip() != "void"]
        _export(module, name, signature, ctypes.PYFUNCTYPE(_c_type(result), *types)(call))


def silence(module, name, does_nothing):
    """For what destructors call. That may be after Python has shut down, so it takes C."""
    setattr(module, name, lambda *_: None)
    if name in module.__pyx_capi__:
        _export(module, name, _signature_of(module.__pyx_capi__[name]), does_nothing)


def _export(module, name, signature, function):
    for kept in (function, signature):  # for as long as the process lives
        _api.Py_IncRef(ctypes.py_object(kept))
    module.__pyx_capi__[name] = _new_capsule(
        ctypes.cast(function, ctypes.c_void_p), signature, None
    )
