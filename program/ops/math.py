"""Matrix products, sums and scaling."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from feedline.program.dtypes import VarType, numpy_dtype
from feedline.program.ops.base import (
    Array,
    Context,
    Op,
    Shape,
    Spec,
    agree,
    product,
    require_floats,
)
from feedline.program.ops.sparse import SparseRows
from feedline.program.ops.values import total


def same_dtype(*specs: Spec) -> None:
    if len(dtypes := dict.fromkeys(spec.dtype.name for spec in specs)) > 1:
        raise ValueError(f"the inputs are {' and '.join(dtypes)}. Convert one with layers.cast.")


class Mul(Op, type="mul", inputs="X Y"):
    """The product of two arrays, each flattened to a matrix."""

    x_num_col_dims: int = 1
    y_num_col_dims: int = 1

    def infer(self, x: Spec, y: Spec) -> Spec:
        same_dtype(x, y)
        inner = product(x.shape[self.x_num_col_dims :]), product(y.shape[: self.y_num_col_dims])
        if not agree(inner[:1], inner[1:]):
            raise ValueError(
                f"cannot multiply {list(x.shape)} by {list(y.shape)}: rows of {inner[0]} values "
                f"meet columns of {inner[1]}"
            )
        return x.like(x.shape[: self.x_num_col_dims] + y.shape[self.y_num_col_dims :])

    def compute(self, ctx: Context, x: Array, y: Array) -> Array:
        left, right = ctx.saved = (
            as_matrix(x, self.x_num_col_dims),
            as_matrix(y, self.y_num_col_dims),
        )
        shape = x.shape[: self.x_num_col_dims] + y.shape[self.y_num_col_dims :]
        return (left @ right).reshape(shape)

    def grad(self, ctx: Context, dout: Array, out: Array, x: Array, y: Array) -> Array:
        left, right = ctx.saved
        dout = as_matrix(dout, self.x_num_col_dims)
        return (
            (dout @ right.T).reshape(x.shape) if ctx.needs[0] else None,
            (left.T @ dout).reshape(y.shape) if ctx.needs[1] else None,
        )


def as_matrix(x: Array, row_dims: int) -> Array:
    return x.reshape(math.prod(x.shape[:row_dims]), math.prod(x.shape[row_dims:]))


class MatMul(Op, type="matmul", inputs="X Y"):
    """The product of two matrices or stacks of them. A vector x is a row, and y a column."""

    transpose_X: bool = False
    transpose_Y: bool = False
    alpha: float = 1.0

    def _shape(self, x: Shape, y: Shape) -> Shape:
        left, right = _as_matrices(x, y)
        rows, x_inner = left[-2:][:: -1 if self.transpose_X else 1]
        y_inner, columns = right[-2:][:: -1 if self.transpose_Y else 1]
        stack = left[:-2] or right[:-2]
        if not agree((*stack, x_inner), (*(right[:-2] or stack), y_inner)):
            raise ValueError(
                f"cannot multiply {list(x)} by {list(y)} with transpose_x={self.transpose_X} and "
                f"transpose_y={self.transpose_Y}"
            )
        sizes = [n for n, of in ((rows, x), (columns, y)) if len(of) > 1 or n != 1]
        return (*stack, *sizes) or (1,)

    def infer(self, x: Spec, y: Spec) -> Spec:
        require_floats(x)
        same_dtype(x, y)
        return x.like(self._shape(x.shape, y.shape))

    def compute(self, ctx: Context, x: Array, y: Array) -> Array:
        x_shape, y_shape = _as_matrices(x.shape, y.shape)
        left = _swapped(x.reshape(x_shape), self.transpose_X)
        right = _swapped(y.reshape(y_shape), self.transpose_Y)
        out = _matmul(left, right)
        ctx.saved = left, right, out.shape
        return (out if self.alpha == 1 else out * self.alpha).reshape(self._shape(x.shape, y.shape))

    def grad(self, ctx: Context, dout: Array, out: Array, x: Array, y: Array) -> Array:
        left, right, shape = ctx.saved
        dout = (dout if self.alpha == 1 else dout * self.alpha).reshape(shape)
        dx = dy = None
        if ctx.needs[0]:
            dx = _outer(_swapped(dout), _swapped(right), left.ndim)
            dx = _swapped(dx, self.transpose_X).reshape(x.shape)
        if ctx.needs[1]:
            dy = _swapped(_outer(left, dout, right.ndim), self.transpose_Y).reshape(y.shape)
        return dx, dy


class BatchMatMul(MatMul, type="bmm"):
    pass


def _as_matrices(x: Shape, y: Shape) -> tuple[Shape, Shape]:
    return (1, *x) if len(x) == 1 else x, (*y, 1) if len(y) == 1 else y


def _swapped(x: Array, swap: bool = True) -> Array:
    return x.transpose((*range(x.ndim - 2), x.ndim - 1, x.ndim - 2)) if swap else x


def _matmul(a: Array, b: Array) -> Array:
    if b.ndim > 2:
        return a @ b
    return (as_matrix(a, -1) @ b).reshape(*a.shape[:-1], b.shape[1])  # one product for the stack


def _outer(a: Array, b: Array, rank: int) -> Array:
    """The transpose of a, times b. If `rank` is 2, summed over the stack that both then are."""
    return as_matrix(a, -1).T @ as_matrix(b, -1) if rank == 2 else _matmul(_swapped(a), b)


class Sum(Op, type="sum", inputs="X*"):
    takes_sparse: ClassVar[bool] = True
    takes_none: ClassVar[bool] = True

    def infer(self, xs: list[Spec]) -> Spec:
        same_dtype(*xs)
        if not all(agree(x.shape, xs[0].shape) for x in xs):
            raise ValueError(f"the shapes differ: {[list(x.shape) for x in xs]}")
        return xs[0]

    def compute(self, ctx: Context, xs: list[Any]) -> Any:
        return total(ctx.machine, xs)

    def grad(self, ctx: Context, dy: Array, y: Array, xs: list[Array]) -> list[Array]:
        return [dy] * len(xs)


class Scale(Op, type="scale", inputs="X ScaleTensor?"):
    scale: float = 1.0
    bias: float = 0.0
    bias_after_scale: bool = True
    takes_sparse: ClassVar[bool] = True

    def compute(self, ctx: Context, x: Any, tensor: Array = None) -> Any:
        if isinstance(x, SparseRows):
            if self.bias:
                return self.compute(ctx, x.dense(ctx.xp), tensor)
            return SparseRows(x.rows, self.compute(ctx, x.values, tensor), x.height)
        number = float if x.dtype.kind == "f" else int  # Paddle casts both to x's type
        scale = number(self.scale) if tensor is None else tensor.astype(x.dtype, copy=False)
        ctx.saved, bias = scale, number(self.bias)
        if bias and not self.bias_after_scale:
            return (x + bias) * scale
        scaled = x if tensor is None and scale == 1 else x * scale
        return scaled + bias if bias else scaled

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, tensor: Array = None) -> Array:
        return dy * ctx.saved

    def grad_slots(self) -> Sequence[int]:
        return (0,)


class Mean(Op, type="mean"):
    def infer(self, x: Spec) -> Spec:
        require_floats(x)
        return Spec((1,), x.dtype)

    def compute(self, ctx: Context, x: Array) -> Array:
        return x.sum(keepdims=True).reshape(1) / x.size

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return ctx.xp.broadcast_to(dy / x.size, x.shape)


class Cast(Op, type="cast"):
    in_dtype: int = VarType.FP32
    out_dtype: int = VarType.FP32
    keeps_values: ClassVar[bool] = True

    def infer(self, x: Spec) -> Spec:
        return x._replace(dtype=numpy_dtype(self.out_dtype))

    def compute(self, ctx: Context, x: Array) -> Array:
        return x.astype(numpy_dtype(self.out_dtype), copy=False)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy.astype(x.dtype, copy=False)


class Assign(Op, type="assign"):
    former_type: ClassVar[str] = "rnn_memory_helper"
    neutral_attrs: ClassVar[Mapping[str, tuple[Any, ...]]] = {"dtype": tuple(VarType)}
    takes_none: ClassVar[bool] = True
    takes_sparse: ClassVar[bool] = True
    keeps_values: ClassVar[bool] = True

    def compute(self, ctx: Context, x: Array) -> Array:
        return x

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy


class Increment(Op, type="increment"):
    step: float = 1.0

    def infer(self, x: Spec) -> Spec:
        if product(x.shape) not in (1, -1):
            raise ValueError(f"the input must be one number, but has shape {list(x.shape)}")
        return x

    def compute(self, ctx: Context, x: Array) -> Array:
        return x + (self.step if x.dtype.kind == "f" else int(self.step))

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy
