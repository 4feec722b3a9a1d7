"""Keeps a function's results from changing when it fills the same array again.

Whatever only the result refers to is left alone, so a function that makes new arrays pays for no
copy. Reference counts tell the two apart.
"""

import copy
import sys
import threading
import weakref
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from feedline.reader.nest import rebuild
from feedline.reader.pipeline.elements import Array

_IMMUTABLE = {type(None), bool, int, float, str, bytes, *np.sctypeDict.values()} - {np.void}
_ONE_OWNER = 2  # the count of `owner[key]`: the owner's reference, and the expression's
_SMALL_BYTES = 1 << 14  # copying is quicker than finding out whether it came from the input
_REMEMBERED = 16


def is_shared(owner: Any, key: Any) -> bool:
    """Whether anything but `owner` refers to `owner[key]`. A view of an array does."""
    return sys.getrefcount(owner[key]) > _ONE_OWNER


class Detached:
    """Calls `function`, and copies what it may still write to. One serves one pass."""

    def __init__(self, function: Callable[[Any], Any], title: str, on_threads: bool) -> None:
        self._function = function
        self._races = _RaceCheck(title) if on_threads else None

    def __call__(self, element: Any) -> Any:
        box = [self._function(element)]
        if type(box[0]) in _IMMUTABLE or box[0] is element:
            return box[0]
        return self._detach(box, 0, False, element)

    def _detach(self, owner: Any, key: Any, kept: bool, given: Any) -> Any:
        """`kept` says that the function can still reach `owner`."""
        kept = kept or is_shared(owner, key)
        value = owner[key]
        if isinstance(value, np.ndarray):
            return self._array(value, given) if kept or _shares_memory(value) else value
        if isinstance(value, tuple | dict) or (type(value) is list and _is_nested(value)):
            return self._container(value, kept, given)
        if kept and type(value) in (list, bytearray):
            return value.copy()
        if type(value).__module__ == "torch" and getattr(value, "is_cpu", False):
            return value.clone()  # it may share memory without referring to anything
        return value

    def _container(self, value: Any, kept: bool, given: Any) -> Any:
        changed = {}
        for key in value if isinstance(value, dict) else range(len(value)):
            if type(value[key]) not in _IMMUTABLE:
                part = self._detach(value, key, kept, given)
                if part is not value[key]:
                    changed[key] = part
        if isinstance(value, tuple):
            return rebuild(value, map(changed.get, range(len(value)), value)) if changed else value
        value = copy.copy(value) if kept else value
        for key, part in changed.items():
            value[key] = part
        return value

    def _array(self, array: Array, given: Any) -> Array:
        if array.nbytes <= _SMALL_BYTES and not self._races:
            return array.copy("K")
        root = _root(array)
        if _is_constant(root) or any(root is _root(each) for each in _arrays(given)):
            return array
        copied = array.copy("K")
        if self._races:
            self._races.check(array, copied)
        return copied


class _RaceCheck:
    """No copy can help threads that fill one array, since they overwrite it before they return."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._lock = threading.Lock()
        self._seen: dict[object, tuple[weakref.ref[Array], int, int]] = {}  # oldest first

    def check(self, array: Array, copied: Array) -> None:
        if array.dtype.hasobject:
            return
        root, thread = _root(array), threading.get_ident()
        memory = array.ctypes.data, array.shape, array.strides
        contents = zlib.crc32(copied.ravel("K").view(np.uint8).data)
        with self._lock:
            earlier = self._seen.pop(memory, None)
            self._seen[memory] = weakref.ref(root), thread, contents
            if len(self._seen) > _REMEMBERED:
                del self._seen[next(iter(self._seen))]
        if earlier and earlier[0]() is root and earlier[1] != thread and earlier[2] != contents:
            raise RuntimeError(
                f"{self._title} fills one array from several threads, so its results overwrite "
                "each other.\n  Fix: return a new array from each call, or use backend='process'."
            )


def _root(array: Array) -> Array:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _shares_memory(view: Array) -> bool:
    if not isinstance(view.base, np.ndarray):
        return view.base is not None
    return sys.getrefcount(view.base) > _ONE_OWNER or _shares_memory(view.base)


def _is_constant(root: Array) -> bool:
    """Also a mapped file, which a copy would read whole."""
    frozen = root.base is None and not root.flags.writeable
    return frozen or isinstance(root, np.memmap) or isinstance(root.base, bytes)


def _is_nested(values: list[Any]) -> bool:
    return bool(values) and not {type(values[0]), type(values[-1])} <= _IMMUTABLE


def _arrays(element: Any) -> Iterator[Array]:
    if isinstance(element, np.ndarray):
        yield element
    elif isinstance(element, tuple | dict):
        for part in element.values() if isinstance(element, dict) else element:
            yield from _arrays(part)
