"""The stand-in array. It has a shape and a layout but no values, and records what is done to it."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from feedline.executor.tape import geometry, indexing
from feedline.executor.tape.symbols import NotTraceable
from feedline.executor.tape.views import View
from feedline.executor.tape.writer import Writer

_REDUCERS = {np.add: "sum", np.maximum: "max", np.minimum: "min"}


class Traced(NDArrayOperatorsMixin):
    def __init__(self, writer: Writer, view: View) -> None:
        self.writer, self.view = writer, view
        self.shape, self.strides, self.dtype = view.shape, view.strides, view.dtype
        self.ndim, self.itemsize = len(view.shape), view.dtype.itemsize

    def like(self, view: View) -> "Traced":
        return Traced(self.writer, view)

    @property
    def size(self) -> Any:
        return self.view.size

    def __len__(self) -> int:
        return int(self.shape[0])

    def __iter__(self) -> Iterator["Traced"]:
        return (self[row] for row in range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        (out,) = options.pop("out", (None,))
        if method == "__call__" and not options:
            if ufunc is np.matmul:
                return _matmul(args[0], args[1], out)
            result = self.writer.ufunc(ufunc, list(map(plain, args)), plain(out))
            return self.like(result) if out is None else out
        if method == "reduce" and ufunc in _REDUCERS:
            return getattr(self, _REDUCERS[ufunc])(**{"axis": 0} | options, out=out)
        if method == "at" and ufunc in _REDUCERS:
            target, parts, values = args[0].view, _parts(args[1]), plain(args[2])
            if not indexing.is_basic(parts):
                return indexing.write(self.writer, ufunc.__name__, target, parts, values)
        raise NotTraceable(f"{ufunc.__name__}.{method} with {list(options)}")

    def __pow__(self, exponent: Any) -> Any:
        return self * self if type(exponent) is int and exponent == 2 else np.power(self, exponent)

    def __getitem__(self, index: Any) -> "Traced":
        if indexing.is_basic(parts := _parts(index)):
            return self.like(geometry.indexed(self.view, indexing.expanded(parts, self.ndim)))
        return self.like(indexing.read(self.writer, self.view, parts))

    def __setitem__(self, index: Any, value: Any) -> None:
        if indexing.is_basic(parts := _parts(index)):
            self.writer.assign(self.view if index is ... else self[index].view, plain(value))
        else:
            indexing.write(self.writer, "copy", self.view, parts, plain(value))

    def take(self, indices: Any, axis: int | None = None) -> "Traced":
        source = self.ravel() if axis is None else self
        return source[(slice(None),) * normalize_axis_index(axis or 0, source.ndim) + (indices,)]

    def reshape(self, *shape: Any) -> "Traced":
        shape = geometry.as_shape(shape[0] if len(shape) == 1 else shape)
        view = geometry.reshaped(self.view, shape := geometry.completed(shape, self.shape))
        return self.copy().reshape(shape) if view is None else self.like(view)

    def ravel(self) -> "Traced":
        return self.reshape(-1)

    def flatten(self) -> "Traced":
        return self.copy().ravel()

    def transpose(self, *axes: Any) -> "Traced":
        order = axes[0] if len(axes) == 1 and not isinstance(axes[0], int) else axes
        return self.like(geometry.transposed(self.view, order or range(self.ndim)[::-1]))

    def swapaxes(self, first: int, second: int) -> "Traced":
        order = list(range(self.ndim))
        order[first], order[second] = order[second], order[first]
        return self.transpose(order)

    def squeeze(self, axis: Any = None) -> "Traced":
        return self.like(geometry.squeezed(self.view, axis))

    @property
    def T(self) -> "Traced":
        return self.transpose()

    def repeat(self, repeats: Any, axis: int | None = None) -> "Traced":
        source = self.ravel() if axis is None else self
        shape, axis = list(source.shape), normalize_axis_index(axis or 0, source.ndim)
        if isinstance(repeats, Traced) or np.iterable(repeats):
            raise NotTraceable("the size of a repetition depends on values")
        shape[axis] *= repeats
        wide = geometry.with_new_axes(source.view, axis + 1, geometry.as_shape(repeats))
        return self.like(wide).copy().reshape(shape)

    def copy(self, order: str = "C") -> "Traced":
        return self.like(self.writer.copy(self.view, self.view.order if order == "K" else None))

    def astype(self, dtype: Any, copy: bool = True) -> "Traced":
        if self.dtype == dtype and not copy:
            return self
        return self.like(self.writer.map("copy", dtype, [self.view]))

    def fill(self, value: Any) -> None:
        self[...] = value

    def clip(self, low: Any = None, high: Any = None, out: "Traced | None" = None) -> Any:
        raised = self if low is None else np.maximum(self, low, out=out)  # type: ignore[arg-type]
        return raised if high is None else np.minimum(raised, high, out=out)  # type: ignore[arg-type]

    def sum(self, axis: Any = None, dtype: Any = None, **options: Any) -> "Traced":
        dtype = np.zeros(0, self.dtype).sum(dtype=dtype).dtype
        return self.astype(dtype, copy=False)._reduce("add", axis, **options)

    def max(self, axis: Any = None, **options: Any) -> "Traced":
        return self._reduce("maximum", axis, **options)

    def min(self, axis: Any = None, **options: Any) -> "Traced":
        return self._reduce("minimum", axis, **options)

    def any(self, axis: Any = None, keepdims: bool = False) -> Any:
        return self.astype(bool, copy=False).sum(axis, keepdims=keepdims) > 0

    def all(self, axis: Any = None, keepdims: bool = False) -> Any:
        return ~np.logical_not(self).any(axis, keepdims=keepdims)

    def mean(self, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
        if dtype is None and self.dtype.kind != "f":
            dtype = np.float64
        count = math.prod(self.shape[a] for a in self._axes(axis))
        return self.sum(axis, dtype, keepdims=keepdims) / count

    def _axes(self, axis: Any) -> tuple[int, ...]:
        return normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)

    def _reduce(self, name: str, axis: Any, keepdims: bool = False, out: Any = None) -> "Traced":
        result = self.like(self.writer.reduce(name, self.view, axes := self._axes(axis)))
        return _into(out, result if keepdims else result.squeeze(axes))

    def prod(self, axis: Any = None, keepdims: bool = False) -> "Traced":
        return self._fold("prod", np.zeros(0, self.dtype).prod().dtype, self._axes(axis), keepdims)

    def argmax(self, axis: int | None = None, keepdims: bool = False) -> "Traced":
        return self._locate("argmax", axis, keepdims)

    def argmin(self, axis: int | None = None, keepdims: bool = False) -> "Traced":
        return self._locate("argmin", axis, keepdims)

    def _locate(self, name: str, axis: int | None, keepdims: bool) -> "Traced":
        if axis is None:
            return self.ravel()._locate(name, 0, False).reshape((1,) * self.ndim * keepdims)
        if self.shape[axis] == 0:
            raise ValueError(f"cannot take the {name} of an empty axis of {list(self.shape)}")
        return self._fold(name, np.int64, axis % self.ndim, keepdims)

    def _fold(self, name: str, dtype: Any, axis: Any, keepdims: bool) -> "Traced":
        shape = tuple(1 if a in self._axes(axis) else size for a, size in enumerate(self.shape))
        view = self.writer.call(name, partial(_call_fold, name), shape, dtype, self.view, axis)
        return self.like(view if keepdims else geometry.squeezed(view, axis))

    def cumsum(self, axis: int | None = None, dtype: Any = None) -> "Traced":
        dtype = np.zeros(0, self.dtype).sum(dtype=dtype).dtype
        return self.astype(dtype, copy=False).along("cumsum", _call_cumsum, dtype, axis)

    def argsort(self, axis: int | None = -1, kind: str | None = None) -> "Traced":
        return self.along("argsort", _call_argsort, np.int64, axis)

    def along(self, name: str, function: Any, dtype: Any, axis: int | None) -> "Traced":
        """Record a call that works along one axis, and keeps the shape."""
        x = self.ravel() if axis is None else self
        axis = normalize_axis_index(axis or 0, x.ndim)
        return self.like(self.writer.call(name, function, x.shape, dtype, x.view, axis))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        raise NotTraceable(f"ndarray.{name}")

    def _needs_values(self, *_: object, **__: object) -> NoReturn:
        raise NotTraceable("a kernel read an array's values")

    __array__ = __bool__ = __float__ = __int__ = __index__ = _needs_values


def plain(value: Any) -> Any:
    """What a Writer takes for an operand."""
    return value.view if isinstance(value, Traced) else value


def _parts(index: Any) -> list[Any]:
    return list(map(plain, index)) if isinstance(index, tuple) else [plain(index)]


def _into(out: Traced | None, result: Traced) -> Traced:
    if out is None:
        return result
    out[...] = result
    return out


def _matmul(a: Traced, b: Traced, out: Traced | None) -> Traced:
    if a.ndim == 1 or b.ndim == 1:
        product = _matmul(a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b, None)
        return _into(out, product.squeeze((-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1)))
    return a.like(a.writer.matmul(a.view, b.view, plain(out)))


def _call_fold(name: str, xp: Any, out: Any, x: Any, axis: Any) -> None:
    getattr(x, name)(axis, out=out, keepdims=True)


def _call_cumsum(xp: Any, out: Any, x: Any, axis: int) -> None:
    x.cumsum(axis, dtype=out.dtype, out=out)


def _call_argsort(xp: Any, out: Any, x: Any, axis: int) -> None:
    out[...] = xp.argsort(x, axis, kind="stable")
