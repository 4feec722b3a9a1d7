"""Holds each call on the fake to the signature of the real CuPy, where that is installed."""

import contextlib
import functools
import inspect
import re

try:
    import cupy
    import cupyx
except ImportError:
    REAL = {}
else:
    REAL = {"cupy": cupy, "cupyx": cupyx}
    with contextlib.suppress(ImportError):
        _ = cupy.random.Generator  # imported lazily, which cannot be done once the fake is in place

# Keywords that the oldest supported CuPy, 13.6, does not have.
TOO_NEW = {
    "cupy.asarray": {"copy"},
    "cupy.reshape": {"copy", "shape"},
    "cupy.ndarray.argsort": {"kind"},
    "cupy.ndarray.reshape": {"copy"},
    "cupy.ndarray.sort": {"kind"},
    "cupy.cuda.Stream.__init__": {"priority"},
}


def real_object(path):
    root, *names = path.split(".")
    return functools.reduce(getattr, names, REAL[root])


def documented_signature(doc):
    """Cython gives a signature only as the first line of the docstring, with C types in it."""
    match = re.match(r"[\w.]+\((.*)\)( -> .*)?$", (doc or "").strip().partition("\n")[0])
    if not match:
        return None
    untyped = re.sub(r"(^|, )\w+ (?=\w)", r"\1", match[1]).replace("\\", "")
    return inspect.signature(eval(f"lambda {untyped}: None"))


@functools.cache
def real_signature(path):
    if not REAL:
        return None
    real = real_object(path)
    if inspect.isfunction(real) or type(real).__name__ == "_GUFunc":
        return inspect.signature(real)
    if path.endswith(".__init__") and "See help" in (real.__doc__ or ""):
        constructor = documented_signature(real_object(path.removesuffix(".__init__")).__doc__)
        this = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
        return constructor and constructor.replace(
            parameters=[this, *constructor.parameters.values()]
        )
    try:
        return inspect.signature(real)
    except ValueError:
        return documented_signature(real.__doc__)


def check_call(path, args, kwargs):
    if too_new := TOO_NEW.get(path, set()) & kwargs.keys():
        raise TypeError(f"{path} takes no {too_new.pop()!r} in CuPy 13.6")
    if signature := real_signature(path):
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{path}{signature}: {error}") from None


def like(path):
    """Decorate a function or a class: calls must also suit the real object at `path`."""

    def decorate(fake):
        if isinstance(fake, type):
            for name, member in list(vars(fake).items()):
                public = not name.startswith("_") or name in ("__init__", "__call__", "__dlpack__")
                if public and inspect.isfunction(member):
                    setattr(fake, name, like(f"{path}.{name}")(member))
            return fake

        @functools.wraps(fake)
        def checked(*args, **kwargs):
            check_call(path, args, kwargs)
            return fake(*args, **kwargs)

        return checked

    return decorate
