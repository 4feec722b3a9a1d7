"""The `xp` that kernels see while they are recorded."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from feedline.executor.tape.geometry import as_shape, broadcast_shapes
from feedline.executor.tape.sizes import Size, generic, peak
from feedline.executor.tape.symbols import NotTraceable
from feedline.executor.tape.tables import derive
from feedline.executor.tape.traced import Traced, plain
from feedline.executor.tape.writer import Writer

_METHODS = {
    *("all", "any", "argmax", "argmin", "argsort", "clip", "copy", "cumsum", "max", "mean", "min"),
    *("prod", "ravel", "repeat", "reshape", "squeeze", "sum", "swapaxes", "take", "transpose"),
}
_ALL = slice(None)


class Namespace:
    def __init__(self, writer: Writer, constant: Callable[[Any], Traced]) -> None:
        self._writer, self._constant = writer, constant
        self.lib = SimpleNamespace(stride_tricks=SimpleNamespace(as_strided=_as_strided))

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return getattr(Traced, name)
        if name in ("eye", "linspace"):
            return lambda *args, **named: self._constant(getattr(np, name)(*args, **named))
        found = getattr(np, name, NotImplemented)
        if isinstance(found, np.ufunc | type | float):  # ufuncs find their way to Traced
            return found
        raise NotTraceable(f"xp.{name}")

    def empty(self, shape: Any, dtype: Any = float, order: Sequence[int] | None = None) -> Traced:
        shape = as_shape(shape)
        if any(type(size) is int and size < 0 for size in shape):
            raise ValueError(f"negative sizes are not allowed: {list(shape)}")
        return Traced(self._writer, self._writer.new(shape, dtype, order))

    def empty_like(self, model: Traced, dtype: Any = None, shape: Any = None) -> Traced:
        shape = model.shape if shape is None else as_shape(shape)
        follows = len(shape) == model.ndim and all(map(generic, model.strides))
        dtype = model.dtype if dtype is None else dtype
        return self.empty(shape, dtype, model.view.order if follows else None)

    def full(self, shape: Any, value: Any, dtype: Any) -> Traced:
        return _filled(self.empty(shape, dtype), value)

    def zeros(self, shape: Any, dtype: Any = float) -> Traced:
        return self.full(shape, 0, dtype)

    def ones(self, shape: Any, dtype: Any = float) -> Traced:
        return self.full(shape, 1, dtype)

    def full_like(self, model: Traced, value: Any, dtype: Any = None, shape: Any = None) -> Traced:
        return _filled(self.empty_like(model, dtype, shape), value)

    def zeros_like(self, model: Traced, dtype: Any = None, shape: Any = None) -> Traced:
        return self.full_like(model, 0, dtype, shape)

    def ones_like(self, model: Traced, dtype: Any = None, shape: Any = None) -> Traced:
        return self.full_like(model, 1, dtype, shape)

    def arange(self, *bounds: Any, dtype: Any = None) -> Traced:
        if not any(isinstance(bound, Size) for bound in bounds):
            return self._constant(np.arange(*bounds, dtype=dtype))
        start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        count = stop if len(bounds) == 1 else max(-((start - stop) // step), 0)
        longest = self._constant(derive(self._writer.symbols, np.arange, [peak(count)]))
        steps: Any = longest.like(longest.view.part(0, 0, count))
        numbers: Traced = steps if len(bounds) == 1 else steps * step + start
        return numbers.astype(dtype or np.int64, copy=False)

    def where(self, condition: Any, yes: Any, no: Any) -> Traced:
        return Traced(self._writer, self._writer.where(plain(condition), plain(yes), plain(no)))

    def copyto(self, target: Traced, source: Any, casting: str = "unsafe") -> None:
        target[...] = source

    def ascontiguousarray(self, array: Traced) -> Traced:
        return array if array.view.is_dense() else array.copy()

    def may_share_memory(self, first: Traced, second: Traced) -> bool:
        return first.view.buffer is second.view.buffer

    def broadcast_to(self, array: Traced, shape: Any) -> Traced:
        return array.like(array.view.broadcast(as_shape(shape)))

    def broadcast_arrays(self, *arrays: Traced) -> list[Traced]:
        shape = broadcast_shapes(*(array.shape for array in arrays))
        return [self.broadcast_to(array, shape) for array in arrays]

    def expand_dims(self, array: Traced, axis: Any) -> Traced:
        rank = array.ndim + np.size(axis)
        added = normalize_axis_tuple(axis, rank)
        return array[tuple(None if a in added else _ALL for a in range(rank))]

    def flip(self, array: Traced, axis: Any = None) -> Traced:
        axes = normalize_axis_tuple(range(array.ndim) if axis is None else axis, array.ndim)
        return array[tuple(slice(None, None, -1 if a in axes else 1) for a in range(array.ndim))]

    def moveaxis(self, array: Traced, source: Any, destination: Any) -> Traced:
        numbered = np.empty(range(array.ndim))  # each axis has its own number for a size
        return array.transpose(np.moveaxis(numbered, source, destination).shape)

    def concatenate(self, arrays: Sequence[Traced], axis: int = 0) -> Traced:
        first, axis = arrays[0], normalize_axis_index(axis, arrays[0].ndim)
        before, after = first.shape[:axis], first.shape[axis + 1 :]
        if any((a.shape[:axis], a.shape[axis + 1 :]) != (before, after) for a in arrays):
            raise ValueError(f"cannot join {[list(a.shape) for a in arrays]} along axis {axis}")
        shape = (*before, sum(a.shape[axis] for a in arrays), *after)
        joined = self.empty_like(first, np.result_type(*(a.dtype for a in arrays)), shape)
        end = 0
        for array in arrays:
            start, end = end, end + array.shape[axis]
            self._writer.assign(joined.view.part(axis, start, end), array.view)
        return joined

    def stack(self, arrays: Sequence[Traced], axis: int = 0) -> Traced:
        return self.concatenate([self.expand_dims(array, axis) for array in arrays], axis)

    def split(self, array: Traced, sections: Any, axis: int = 0) -> list[Traced]:
        if isinstance(sections, int):
            size, rest = divmod(array.shape[axis], sections)
            if rest:
                raise ValueError(f"cannot split {array.shape[axis]} into {sections} equal parts")
            sections = [size * part for part in range(1, sections)]
        before = (_ALL,) * (axis % array.ndim)
        return [array[(*before, slice(*cut))] for cut in pairwise([None, *sections, None])]

    def tile(self, array: Traced, reps: Any) -> Traced:
        counts = (1,) * array.ndim + as_shape(reps)
        array = array[(None,) * (len(as_shape(reps)) - array.ndim)]
        pairs = list(zip(counts[len(counts) - array.ndim :], array.shape, strict=True))
        wide = self.broadcast_to(array[(None, _ALL) * array.ndim], sum(pairs, ()))
        return wide.copy().reshape([count * size for count, size in pairs])

    def roll(self, array: Traced, shift: Any, axis: Any = None) -> Traced:
        if axis is None:
            return self.roll(array.ravel(), shift, 0).reshape(array.shape)
        for by, along in np.broadcast(shift, axis):
            head, tail = self.split(array, [-int(by) % array.shape[along]], int(along))
            array = self.concatenate([tail, head], int(along))
        return array

    def pad(self, array: Traced, widths: Any, constant_values: Any = 0) -> Traced:
        sides = list(
            zip(np.broadcast_to(widths, (array.ndim, 2)).tolist(), array.shape, strict=True)
        )
        padded = self.full([sum(pair) + size for pair, size in sides], constant_values, array.dtype)
        padded[tuple(slice(before, before + size) for (before, _), size in sides)] = array
        return padded

    def take_along_axis(self, array: Traced, indices: Traced, axis: int) -> Traced:
        return array.like(self._writer.gather(array.view, indices.view, axis % array.ndim))

    def put_along_axis(self, array: Traced, indices: Traced, values: Any, axis: int) -> None:
        self._writer.scatter("copy", array.view, indices.view, plain(values), axis % array.ndim)

    def sort(self, array: Traced, axis: int | None = -1, kind: str | None = None) -> Traced:
        return array.along("sort", _call_sort, array.dtype, axis)

    def searchsorted(self, ordered: Traced, values: Traced, side: str = "left") -> Traced:
        search, views = partial(_call_searchsorted, side), (ordered.view, values.view)
        return values.like(self._writer.call("searchsorted", search, values.shape, "int64", *views))


def _as_strided(array: Traced, shape: Any, strides: Any, writeable: bool = True) -> Traced:
    return array.like(array.view._replace(shape=as_shape(shape), strides=as_shape(strides)))


def _filled(array: Traced, value: Any) -> Traced:
    array[...] = value
    return array


def _call_sort(xp: Any, out: Any, x: Any, axis: int) -> None:
    out[...] = xp.sort(x, axis)


def _call_searchsorted(side: str, xp: Any, out: Any, ordered: Any, values: Any) -> None:
    out[...] = xp.searchsorted(ordered, values, side)
