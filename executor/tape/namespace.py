"""The `xp` that kernels see while they are recorded."""

from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline.executor.tape.ir import NotTraceable
from feedline.executor.tape.traced import Traced

if TYPE_CHECKING:
    from feedline.executor.tape.recorder import Recorder

_METHODS = {"clip", "copy", "max", "mean", "min", "ravel", "reshape", "sum", "transpose"}
_VIEWS = {"broadcast_to", "expand_dims", "flip", "moveaxis", "squeeze", "swapaxes"}
_CONSTANTS = {"arange", "eye", "linspace"}
# Functions whose results' shapes depend on no value.
_CALLS = {
    *("all", "any", "argmax", "argmin", "argsort", "cumsum", "dot", "einsum", "pad", "prod"),
    *("roll", "searchsorted", "sort", "take", "take_along_axis", "tensordot", "tile"),
}


class Namespace:
    def __init__(self, recorder: "Recorder") -> None:
        self._recorder = recorder
        self.where, self.copyto = recorder.where, recorder.copyto
        as_strided = partial(self._view, np.lib.stride_tricks.as_strided)
        self.lib = SimpleNamespace(stride_tricks=SimpleNamespace(as_strided=as_strided))

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return getattr(Traced, name)
        if name in _VIEWS:
            return partial(self._view, getattr(np, name))
        if name in _CALLS:
            return partial(self._recorder.call, name)
        if name in _CONSTANTS:
            return lambda *args, **named: self._recorder.constant(getattr(np, name)(*args, **named))
        found = getattr(np, name, NotImplemented)
        if isinstance(found, np.ufunc | type | float):  # ufuncs find their way to Traced
            return found
        raise NotTraceable(f"xp.{name}")

    def _view(self, function: Any, array: Traced, *args: Any, **options: Any) -> Traced:
        return self._recorder.viewed(array, lambda shadow: function(shadow, *args, **options))

    def empty(self, shape: Any, dtype: Any = float) -> Traced:
        return self._recorder.empty(tuple(shape) if np.iterable(shape) else (shape,), dtype)

    def empty_like(self, model: Traced, dtype: Any = None, shape: Any = None) -> Traced:
        shape = model.shape if shape is None else tuple(shape)
        order = model.view.order if len(shape) == model.ndim and all(model.strides) else None
        return self._recorder.empty(shape, model.dtype if dtype is None else dtype, order)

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

    def ascontiguousarray(self, array: Traced) -> Traced:
        return array if self._recorder.shadow(array.view).flags.c_contiguous else array.copy()

    def may_share_memory(self, first: Traced, second: Traced) -> bool:
        return first.view.buffer is second.view.buffer

    def concatenate(self, arrays: Sequence[Traced], axis: int = 0) -> Traced:
        first, axis = arrays[0], axis % arrays[0].ndim
        if len({a.shape[:axis] + a.shape[axis + 1 :] for a in arrays}) > 1:
            raise ValueError(f"cannot join {[list(a.shape) for a in arrays]} along axis {axis}")
        shape = (*first.shape[:axis], sum(a.shape[axis] for a in arrays), *first.shape[axis + 1 :])
        joined = self.empty_like(first, np.result_type(*(a.dtype for a in arrays)), shape)
        end = 0
        for array in arrays:
            start, end = end, end + array.shape[axis]
            joined[(slice(None),) * axis + (slice(start, end),)] = array
        return joined

    def stack(self, arrays: Sequence[Traced], axis: int = 0) -> Traced:
        return self.concatenate([self.expand_dims(array, axis) for array in arrays], axis)

    def split(self, array: Traced, sections: Any, axis: int = 0) -> list[Traced]:
        count = sections if isinstance(sections, int) else len(sections) + 1
        return [
            self._view(lambda shadow, i: np.split(shadow, sections, axis)[i], array, i)
            for i in range(count)
        ]


def _filled(array: Traced, value: Any) -> Traced:
    array[...] = value
    return array
