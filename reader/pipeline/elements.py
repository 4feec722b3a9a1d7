"""The structure of an element: tuples and dicts hold components, and a list is data."""

import os
import reprlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.reader.exact import check_integers_kept
from feedline.reader.nest import flatten, map_leaves, rebuild

Array = NDArray[Any]

_brief = reprlib.Repr()
_brief.maxstring = 300  # room for a whole path


def map_components(function: Callable[[Any], Any], element: Any) -> Any:
    if isinstance(element, tuple | Mapping):
        return rebuild(element, [map_components(function, part) for part in parts(element)])
    return function(element)


def parts(structure: tuple[Any, ...] | Mapping[Any, Any]) -> Iterable[Any]:
    return structure if isinstance(structure, tuple) else structure.values()


def in_step(structure: Any, open_component: Callable[[Any], Iterable[Any]] = iter) -> Iterator[Any]:
    """Turn a structure of iterables into an iterator of such structures."""
    if not isinstance(structure, tuple | Mapping):
        return iter(open_component(structure))
    if not structure:
        return iter(())
    # zip() would keep an earlier tuple for reuse, and with it a batch's memory.
    rows = map(lambda *row: row, *(in_step(part, open_component) for part in parts(structure)))
    if isinstance(structure, Mapping):
        return map(dict, map(zip, repeat(list(structure)), rows))
    return rows if type(structure) is tuple else (rebuild(structure, row) for row in rows)


def as_array(values: Any) -> Array:
    """Text becomes an array of objects: NumPy's own string types drop trailing NULs."""
    if isinstance(values, list | tuple) and values and isinstance(values[0], str | bytes):
        return np.array(values, object)
    array = np.asarray(values)
    check_integers_kept(values, array)
    if array.dtype.kind in "SU":
        return np.array(values, object)
    if array.dtype.hasobject and array.size and isinstance(array.flat[0], os.PathLike):
        return np.asarray(np.frompyfunc(os.fspath, 1, 1)(array))
    return array


def common_length(columns: Any, method: str) -> int:
    """The length of the first axis, which all the arrays in `columns` must share."""
    shapes: Sequence[tuple[int, ...]] = [column.shape for column in flatten(columns)]
    if not shapes or () in shapes or len({shape[0] for shape in shapes}) > 1:
        raise ValueError(
            f"{method}() splits along the first axis, so its components must all have one, of the "
            f"same length. Their shapes are {', '.join(map(str, shapes)) or 'missing'}."
        )
    return shapes[0][0]


def copy_arrays(element: Any) -> Any:
    """An element that nobody else can overwrite."""
    if isinstance(element, np.ndarray):
        return element.copy()
    if isinstance(element, tuple) or type(element) is dict:
        return rebuild(element, map(copy_arrays, parts(element)))
    if type(element) is list:
        nested = element and isinstance(element[0], np.ndarray | tuple | list | dict)
        return list(map(copy_arrays, element)) if nested else element.copy()
    return element


def weigh(element: Any) -> int:
    """Roughly the bytes that an element holds."""
    if isinstance(element, np.ndarray):
        holds_objects = element.dtype == object and element.size
        return element.size * weigh(element.flat[0]) if holds_objects else element.nbytes
    if isinstance(element, tuple | dict):
        return sum(map(weigh, parts(element)))
    if isinstance(element, list) and element:
        return len(element) * weigh(element[0])
    return getattr(element, "nbytes", None) or sys.getsizeof(element)


def describe(element: Any) -> str:
    """An element in one short line."""

    def plain(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray):
            return f"{leaf.dtype}{list(leaf.shape)}"
        if isinstance(leaf, bytes) and len(leaf) > 32:
            return f"{len(leaf)} bytes"
        return leaf.item() if isinstance(leaf, np.generic) else leaf

    return _brief.repr(map_leaves(plain, element))


def annotated(error: BaseException, stage: str, element: Any) -> BaseException:
    """The error of a user's function, fit to raise: it says where, and cannot pass for the end."""
    if isinstance(error, StopIteration):
        cause, error = error, RuntimeError(f"{stage} raised StopIteration.")
        error.__cause__ = cause
    error.add_note(f"In {stage}, given {describe(element)}.")
    return error
