"""Indexing with arrays, as gathers and scatters."""

import math
from typing import Any

import numpy as np

from feedline.executor.tape import geometry
from feedline.executor.tape.symbols import NotTraceable
from feedline.executor.tape.views import Shape, View
from feedline.executor.tape.writer import Writer, for_rows

_ALL = slice(None)
_OUT_OF_RANGE = np.iinfo(np.int64).max // 2**20  # and still so when multiplied by a row's width


def is_basic(parts: list[Any]) -> bool:
    return not any(isinstance(part, View) for part in parts)


def expanded(parts: list[Any], rank: int) -> list[Any]:
    """An index with a part for every axis."""
    for part in parts:
        if isinstance(part, bool) or getattr(part, "dtype", None) == np.bool_:
            raise NotTraceable("a boolean mask selects a number of elements that is not known")
        if isinstance(part, list | tuple | np.ndarray) and not isinstance(part, View):
            raise NotTraceable("a kernel indexes with a host array")
    spare = rank - sum(part is not None and part is not ... for part in parts)
    if spare < 0:
        raise IndexError(f"too many indices for an array with {rank} dimensions")
    at = next((at for at, part in enumerate(parts) if part is ...), len(parts))
    return [*parts[:at], *[_ALL] * spare, *parts[at + 1 :]]


def take(writer: Writer, table: View, index: View, axis: int) -> View:
    if not index.shape:
        return geometry.squeezed(take(writer, table, index.broadcast((1,)), axis), axis)
    return writer.gather(*for_rows(table, index, axis), axis)


def read(writer: Writer, view: View, parts: list[Any]) -> View:
    view, indices, axis = _selection(view, parts)
    shape = _merged_shape(view, axis, len(indices))
    table = geometry.reshaped(view, shape) or geometry.reshaped(writer.copy(view), shape)
    assert table is not None
    return take(writer, table, _positions(writer, indices, view.shape[axis:]), axis)


def write(writer: Writer, name: str, view: View, parts: list[Any], values: Any) -> None:
    view, indices, axis = _selection(view, parts)
    index = _positions(writer, indices, view.shape[axis:])
    if not index.shape:
        raise NotTraceable("a kernel writes at an index without axes")
    shape = _merged_shape(view, axis, len(indices))
    if (table := geometry.reshaped(view, shape)) is None:
        compact = writer.copy(view)
        write(writer, name, compact, [_ALL] * axis + [*indices], values)
        writer.assign(view, compact)
    else:
        writer.scatter(name, *for_rows(table, index, axis), values, axis)


def _selection(view: View, parts: list[Any]) -> tuple[View, list[View], int]:
    """What is left after basic indexing, and the arrays that index its axes from some axis on."""
    parts = expanded(parts, len(view.shape))
    chosen = [at for at, p in enumerate(parts) if p is not None and not isinstance(p, slice)]
    view = geometry.indexed(view, [_ALL if isinstance(p, View) else p for p in parts])
    kept = [p for p in parts if p is None or isinstance(p, slice | View)]
    axes = [axis for axis, part in enumerate(kept) if isinstance(part, View)]
    indices = [part for part in kept if isinstance(part, View)]
    if chosen[-1] - chosen[0] == len(chosen) - 1:
        return view, indices, axes[0]
    others = [axis for axis in range(len(kept)) if axis not in axes]  # NumPy's rule when apart
    return geometry.transposed(view, axes + others), indices, 0


def _merged_shape(view: View, axis: int, count: int) -> Shape:
    shape = view.shape
    return (*shape[:axis], math.prod(shape[axis : axis + count]), *shape[axis + count :])


def _positions(writer: Writer, indices: list[View], sizes: Shape) -> View:
    """One index into the merged axes, which is out of range if any of its parts is."""
    flat = indices[0]
    for index, size in zip(indices[1:], sizes[1:], strict=False):
        index = writer.cast(index, np.int64)
        wrapped = writer.ufunc(np.add, [index, size])
        index = writer.where(writer.ufunc(np.less, [index, 0]), wrapped, index)
        bounds = writer.ufunc(np.greater_equal, [index, 0]), writer.ufunc(np.less, [index, size])
        start = writer.ufunc(np.multiply, [writer.cast(flat, np.int64), size])
        flat = writer.ufunc(np.add, [start, index])
        flat = writer.where(writer.ufunc(np.logical_and, bounds), flat, _OUT_OF_RANGE)
    return flat
