"""The state of a user's source, stage or scan, as part of a position.

It is pickled for every element, which is the quickest copy. Only a position that is saved becomes
text, and that is JSON, so loading a state never runs code.
"""

import base64
import json
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.reader.pipeline import positions

MAX_DEPTH = 64

_COLLECTIONS = {"list": list, "tuple": tuple, "set": set}


def is_stateful(thing: object) -> bool:
    return all(callable(getattr(thing, name, None)) for name in ("get_state", "set_state"))


class Snapshot:
    """A state that cannot be kept is an error only for those who save it or go back to it."""

    __slots__ = ("_owner", "_pickled", "_problem")

    def __init__(self, get_state: Callable[[], Any], owner: str) -> None:
        self._owner = owner
        try:
            self._pickled, self._problem = pickle.dumps(get_state(), 5), ""
        except Exception as error:
            self._pickled, self._problem = b"", repr(error)

    def value(self) -> Any:
        if self._problem:
            raise self._unsaveable(self._problem)
        return pickle.loads(self._pickled)

    def as_text(self) -> str:
        value = self.value()
        try:
            return json.dumps(_encode(value), separators=(",", ":"))
        except TypeError as error:
            raise self._unsaveable(str(error)) from None

    def _unsaveable(self, reason: str) -> TypeError:
        return TypeError(
            f"The state of {self._owner} cannot be saved: {reason}.\n"
            "  Fix: make it of numbers, strings, bytes, arrays, lists, tuples, sets and dicts."
        )


def check(snapshot: Any) -> None:
    positions.expect(isinstance(snapshot, str | Snapshot), "a stage's own state", snapshot)
    restore(snapshot)


def restore(snapshot: Any) -> Any:
    """A new copy of the value in a Snapshot, or in its text."""
    if isinstance(snapshot, Snapshot):
        return snapshot.value()
    try:
        return _decode(json.loads(snapshot))
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError, SyntaxError) as error:
        raise positions.damaged(f"a stage's own state is unreadable ({error})") from None


def _encode(value: Any, depth: int = 0) -> Any:
    """JSON's own scalars, or [kind, contents...]."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if depth >= MAX_DEPTH:
        raise TypeError(f"it has over {MAX_DEPTH} levels")
    if kind in _COLLECTIONS.values():
        return [kind.__name__, *(_encode(part, depth + 1) for part in value)]
    if kind is dict:
        return ["dict", *(_encode(part, depth + 1) for item in value.items() for part in item)]
    if kind is bytes:
        return ["bytes", base64.b64encode(value).decode()]
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind not in "OVT":
        array, name = np.asarray(value), "array" if kind is np.ndarray else "scalar"
        return [name, array.dtype.str, array.shape, base64.b64encode(array.tobytes()).decode()]
    raise TypeError(f"it holds a {kind.__name__}")


def _decode(value: Any, depth: int = 0) -> Any:
    if not isinstance(value, list | dict):
        return value
    if depth >= MAX_DEPTH:
        raise ValueError(f"it has over {MAX_DEPTH} levels")
    kind, *parts = value
    if kind == "bytes":
        return base64.b64decode(*parts)
    if kind in ("array", "scalar"):
        dtype, shape, data = parts
        array = np.frombuffer(base64.b64decode(data), dtype).reshape(shape).copy()
        return array if kind == "array" else array[()]
    parts = [_decode(part, depth + 1) for part in parts]
    if kind == "dict":
        return dict(zip(parts[::2], parts[1::2], strict=True))
    return _COLLECTIONS[kind](parts)
