"""The stand-in array. It has a shape and a layout but no values, and records what is done to it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from feedline.executor.tape.ir import NotTraceable, View

if TYPE_CHECKING:
    from feedline.executor.tape.recorder import Recorder

_REDUCERS = {np.add: "sum", np.maximum: "max", np.minimum: "min"}


class Traced(NDArrayOperatorsMixin):
    def __init__(self, recorder: "Recorder", view: View) -> None:
        self.recorder, self.view = recorder, view
        self.shape, self.strides, self.dtype = view.shape, view.strides, view.dtype
        self.ndim, self.size, self.itemsize = len(view.shape), view.size, view.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]  # type: ignore[no-any-return]

    def __iter__(self) -> Iterator["Traced"]:
        return (self[row] for row in range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        (out,) = options.pop("out", (None,))
        if method == "__call__" and not options:
            if ufunc is np.matmul:
                return self.recorder.matmul(args[0], args[1], out)
            return self.recorder.ufunc(ufunc, *args, out=out)
        if method == "reduce" and ufunc in _REDUCERS:
            return getattr(self, _REDUCERS[ufunc])(**{"axis": 0} | options, out=out)
        if method == "at":
            return self.recorder.mutate(f"{ufunc.__name__}.at", *args)
        raise NotTraceable(f"{ufunc.__name__}.{method} with {list(options)}")

    def __pow__(self, exponent: Any) -> Any:
        return self * self if type(exponent) is int and exponent == 2 else np.power(self, exponent)

    def __getitem__(self, index: Any) -> "Traced":
        if _is_basic(index):
            return self.recorder.viewed(self, lambda shadow: shadow[_keeping_arrays(index)])
        return self.recorder.call("__getitem__", self, _without_masks(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        if _is_basic(index):
            self.recorder.copyto(self[index], value)
        else:
            self.recorder.mutate("__setitem__", self, _without_masks(index), value)

    def reshape(self, *shape: Any) -> "Traced":
        try:
            return self.recorder.viewed(self, lambda shadow: shadow.reshape(*shape, copy=False))
        except ValueError:
            return self.recorder.viewed(self.copy(), lambda shadow: shadow.reshape(*shape))

    def ravel(self) -> "Traced":
        return self.reshape(-1)

    def flatten(self) -> "Traced":
        return self.copy().ravel()

    def transpose(self, *axes: Any) -> "Traced":
        return self.recorder.viewed(self, lambda shadow: shadow.transpose(*axes))

    def swapaxes(self, first: int, second: int) -> "Traced":
        return self.recorder.viewed(self, lambda shadow: shadow.swapaxes(first, second))

    def squeeze(self, axis: Any = None) -> "Traced":
        return self.recorder.viewed(self, lambda shadow: shadow.squeeze(axis))

    @property
    def T(self) -> "Traced":
        return self.transpose()

    def copy(self, order: str = "C") -> "Traced":
        twin = self.recorder.empty(
            self.shape, self.dtype, self.view.order if order == "K" else None
        )
        twin[...] = self
        return twin

    def astype(self, dtype: Any, copy: bool = True) -> "Traced":
        if self.dtype == dtype and not copy:
            return self
        return self.recorder.map("copy", dtype, [self])

    def fill(self, value: Any) -> None:
        self[...] = value

    def clip(self, low: Any = None, high: Any = None, out: "Traced | None" = None) -> Any:
        raised = self if low is None else np.maximum(self, low, out=out)  # type: ignore[arg-type]
        return raised if high is None else np.minimum(raised, high, out=out)  # type: ignore[arg-type]

    def sum(self, axis: Any = None, dtype: Any = None, **options: Any) -> "Traced":
        dtype = np.zeros(0, self.dtype).sum(dtype=dtype).dtype
        return self.recorder.reduce("add", self.astype(dtype, copy=False), axis, **options)

    def max(self, axis: Any = None, **options: Any) -> "Traced":
        return self.recorder.reduce("maximum", self, axis, **options)

    def min(self, axis: Any = None, **options: Any) -> "Traced":
        return self.recorder.reduce("minimum", self, axis, **options)

    def mean(self, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
        if dtype is None and self.dtype.kind != "f":
            dtype = np.float64
        total = self.sum(axis, dtype, keepdims=keepdims)
        return total / (self.size // total.size)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        function = getattr(self.recorder.xp, name)
        return lambda *args, **options: function(self, *args, **options)

    def _needs_values(self, *_: object, **__: object) -> NoReturn:
        raise NotTraceable("a kernel read an array's values")

    __array__ = __bool__ = __float__ = __int__ = __index__ = _needs_values


def _parts(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def _is_basic(index: Any) -> bool:
    return all(
        part is None or part is ... or isinstance(part, int | np.integer | slice)
        for part in _parts(index)
    )


def _keeping_arrays(index: Any) -> tuple[Any, ...]:
    """With an ellipsis, even an index of integers alone gives a view."""
    return _parts(index) if any(part is ... for part in _parts(index)) else (*_parts(index), ...)


def _without_masks(index: Any) -> Any:
    if any(getattr(part, "dtype", None) == np.bool_ for part in _parts(index)):
        raise NotTraceable("a boolean mask selects a number of elements that is not known")
    return index
