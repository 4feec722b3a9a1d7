"""A dataset's long lists, which are pickled and unpickled once for as long as they do not change.

Each epoch sends a new copy of the dataset, and most of that is often an index of paths and labels.
Where nothing in such a list can be changed in place, a shallow copy is as good as a deep one.
"""

import copyreg
import itertools
import operator
import pathlib
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

_LONG = 1000
_IMMUTABLE = {str, bytes, int, float, bool, type(None), pathlib.PosixPath, pathlib.PurePosixPath}

_numbers = itertools.count()
# In a worker: the items of each list, by its number, for this function and for the one before.
_current: dict[int, tuple[Any, ...]] = {}
_earlier: dict[int, tuple[Any, ...]] = {}


class _Pickled:
    """Unpickles as a list of `items`."""

    def __init__(self, items: list[Any]) -> None:
        self._items, self._number = tuple(items), next(_numbers)
        self._data = pickle.dumps(self._items, protocol=5)

    def matches(self, items: list[Any]) -> bool:
        return len(items) == len(self._items) and all(map(operator.is_, items, self._items))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._number, pickle.PickleBuffer(self._data))


class LongLists:
    """The lists in one pickle. It takes over from the one `before` those that are unchanged."""

    def __init__(self, before: "LongLists | None" = None) -> None:
        self._before = before._found if before else {}
        self._found: dict[int, _Pickled] = {}  # by the list's id

    def reduce(self, value: Any) -> Any:
        """How to pickle an object that has such lists as attributes, or NotImplemented."""
        if not _pickles_its_attributes(type(value)):
            return NotImplemented
        attributes = object.__getattribute__(value, "__dict__")
        long = {
            name: pickled
            for name, items in attributes.items()
            if type(items) is list and len(items) >= _LONG and (pickled := self._pickled(items))
        }
        if not long:
            return NotImplemented
        make, args, state, *rest = value.__reduce_ex__(5)
        return make, args, state | long if type(state) is dict else state, *rest

    def _pickled(self, items: list[Any]) -> _Pickled | None:
        known = self._found.get(id(items)) or self._before.pop(id(items), None)
        if not (known and known.matches(items)):
            if not _all_immutable(items):
                return None
            known = _Pickled(items)
        self._found[id(items)] = known
        return known


def _pickles_its_attributes(kind: Any) -> bool:
    return bool(kind.__dictoffset__) and (
        kind.__reduce_ex__ is object.__reduce_ex__
        and kind.__reduce__ is object.__reduce__
        and kind.__getstate__ is object.__getstate__
        and kind.__module__ != "builtins"  # cloudpickle has its own ways for those
        and kind not in copyreg.dispatch_table
    )


def _all_immutable(items: Sequence[Any]) -> bool:
    while (others := set(map(type, items)) - _IMMUTABLE) == {tuple}:
        items = [part for item in items if type(item) is tuple for part in item]
    return not others


def _unpickled(number: int, data: memoryview) -> list[Any]:
    _current[number] = _earlier.get(number) or pickle.loads(data)
    return list(_current[number])


@contextmanager
def replacing_lists() -> Iterator[None]:
    """In a worker, while it loads a function: keep only the lists that this one has."""
    _earlier.update(_current)
    _current.clear()
    try:
        yield
    finally:
        _earlier.clear()
