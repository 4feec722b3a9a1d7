"""Tells whether arrays of state still hold what they did, so that work on them can be reused."""

import weakref
from collections.abc import Iterable, Sequence
from typing import Any

# Both go by `id`. An entry of `_stamps` lasts until its array is written to, or freed.
_stamps: dict[int, object] = {}
_lent: dict[int, bool] = {}  # for each array that is known here: whether a user has its memory


def stamps(arrays: Sequence[Any]) -> list[object]:
    """Equal to what an earlier call gave only if they are the same arrays, and unchanged."""
    found = list(map(_stamps.get, map(id, arrays)))
    return list(map(_stamp, arrays)) if None in found else found


def note_written(arrays: Iterable[Any]) -> None:
    """Call this after writing in place."""
    if _stamps:
        for array in arrays:
            _stamps.pop(id(array), None)


def note_lent(array: Any) -> None:
    """From now on the array may change at any time."""
    _watch(array)
    _lent[id(array)] = True
    note_written([array])


def _stamp(array: Any) -> object:
    _watch(array)
    return object() if _lent[id(array)] else _stamps.setdefault(id(array), object())


def _watch(array: Any) -> None:
    if id(array) not in _lent:
        _lent[id(array)] = False
        weakref.finalize(array, _forget, id(array)).atexit = False


def _forget(key: int) -> None:
    _stamps.pop(key, None)
    _lent.pop(key, None)
