"""Ops that make constants."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from feedline.program.dtypes import DTypeLike, VarType, numpy_dtype, var_type
from feedline.program.ops.base import Array, Context, Int64, Op, Shape, Spec, normal_axis
from feedline.program.ops.sizes import actual_sizes, known_sizes


def require_known(shape: Sequence[int]) -> None:
    if any(size < 0 for size in shape):
        raise ValueError(f"every size must be known, but the shape is {list(shape)}")


def declared_shape(shape: Sequence[int], tensor: Spec | None, tensors: Sequence[Spec]) -> Shape:
    """Only sizes that tensors will give may be unknown."""
    if tensor is None and not tensors:
        require_known(shape)
    return tuple(known_sizes(shape, tensor))


def with_size_of(like: Shape, like_axis: int, shape: Sequence[int], axis: int) -> Shape:
    sizes = list(shape)
    sizes[normal_axis(axis, len(sizes))] = like[normal_axis(like_axis, len(like))]
    return tuple(sizes)


class Source(Op, inputs=""):
    shape: Sequence[int] = ()
    dtype: int = VarType.FP32

    def infer(self) -> Spec:
        require_known(self.shape)
        return Spec(tuple(self.shape), numpy_dtype(self.dtype))


class Filled(Op):
    shape: Sequence[int] = ()
    dtype: int = VarType.FP32
    value: float = 0.0
    str_value: str = ""  # a saved `value` is only a float32

    @classmethod
    def of(cls, shape: Sequence[int], dtype: DTypeLike, value: float, **attrs: int) -> Self:
        exact = str(int(value) if numpy_dtype(dtype).kind in "iu" else float(value))
        return cls(shape=shape, dtype=var_type(dtype), value=float(value), str_value=exact, **attrs)

    def filled(self, ctx: Context, shape: Sequence[int], value: Array = None) -> Array:
        dtype = numpy_dtype(self.dtype)
        if value is not None:
            return ctx.xp.broadcast_to(value.astype(dtype), tuple(shape))
        text = self.str_value or str(self.value)
        return ctx.xp.full(tuple(shape), int(text) if text.isdigit() else float(text), dtype)


class FillConstant(
    Filled, type="fill_constant", inputs="ShapeTensor? ShapeTensorList*? ValueTensor?"
):
    shape: Sequence[Int64] = ()

    def infer(self, tensor: Spec | None, tensors: Sequence[Spec], value: Spec | None) -> Spec:
        return Spec(declared_shape(self.shape, tensor, tensors), numpy_dtype(self.dtype))

    def compute(self, ctx: Context, tensor: Array, tensors: Sequence[Array], value: Array) -> Array:
        return self.filled(ctx, actual_sizes(ctx, self.shape, tensor, tensors), value)


class FillBatch(Filled, type="fill_constant_batch_size_like", inputs="Input"):
    """Takes one size from its input."""

    input_dim_idx: int = 0
    output_dim_idx: int = 0

    def _shape(self, like: Shape) -> Shape:
        return with_size_of(like, self.input_dim_idx, self.shape, self.output_dim_idx)

    def infer(self, x: Spec) -> Spec:
        return Spec(self._shape(x.shape), numpy_dtype(self.dtype))

    def compute(self, ctx: Context, x: Array) -> Array:
        lod = ctx.lods[0]  # a batch of sequences is as large as their number
        like = (lod[-1].shape[0] - 1, *x.shape[1:]) if lod else x.shape
        return self.filled(ctx, self._shape(like))


class ZerosLike(Op, type="fill_zeros_like"):
    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.zeros(x.shape, x.dtype)


class FillLike(Op, type="fill_any_like"):
    value: float = 0.0
    dtype: int = -1  # the input's

    def infer(self, x: Spec) -> Spec:
        return x if self.dtype == -1 else x._replace(dtype=numpy_dtype(self.dtype))

    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.full(x.shape, self.value, self.infer(Spec(x.shape, x.dtype)).dtype)


class AssignValue(Source, type="assign_value"):
    fp32_values: Sequence[float] = ()
    int32_values: Sequence[int] = ()
    int64_values: Sequence[Int64] = ()
    bool_values: Sequence[int] = ()

    @classmethod
    def of(cls, array: NDArray[Any]) -> "AssignValue":
        field = array.dtype.name if array.dtype.name in ("bool", "int32", "int64") else "fp32"
        values: dict[str, Any] = {f"{field}_values": array.ravel()}
        return cls(shape=array.shape, dtype=var_type(array.dtype), **values)

    def compute(self, ctx: Context) -> Array:
        values = max(
            self.fp32_values, self.int32_values, self.int64_values, self.bool_values, key=len
        )
        return ctx.machine.constant(np.array(values, numpy_dtype(self.dtype)).reshape(self.shape))
