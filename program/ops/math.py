"""Matrix products, sums and scaling."""

import math
from typing import ClassVar

from feedline.program.dtypes import VarType, numpy_dtype
from feedline.program.ops.base import Array, Context, Op, Spec, agree, product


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
        left, right = ctx.saved = _matrix(x, self.x_num_col_dims), _matrix(y, self.y_num_col_dims)
        shape = x.shape[: self.x_num_col_dims] + y.shape[self.y_num_col_dims :]
        return (left @ right).reshape(shape)

    def grad(self, ctx: Context, dout: Array, out: Array, x: Array, y: Array) -> Array:
        left, right = ctx.saved
        dout = _matrix(dout, self.x_num_col_dims)
        return (
            (dout @ right.T).reshape(x.shape) if ctx.needs[0] else None,
            (left.T @ dout).reshape(y.shape) if ctx.needs[1] else None,
        )


def _matrix(x: Array, row_dims: int) -> Array:
    return x.reshape(math.prod(x.shape[:row_dims]), math.prod(x.shape[row_dims:]))


class Sum(Op, type="sum", inputs="X*"):
    def infer(self, xs: list[Spec]) -> Spec:
        same_dtype(*xs)
        if not all(agree(x.shape, xs[0].shape) for x in xs):
            raise ValueError(f"the shapes differ: {[list(x.shape) for x in xs]}")
        return xs[0]

    def compute(self, ctx: Context, xs: list[Array]) -> Array:
        return sum(xs[1:], xs[0])

    def grad(self, ctx: Context, dy: Array, y: Array, xs: list[Array]) -> list[Array]:
        return [dy] * len(xs)


class Scale(Op, type="scale"):
    scale: float = 1.0
    bias: float = 0.0
    bias_after_scale: bool = True

    def compute(self, ctx: Context, x: Array) -> Array:
        number = float if x.dtype.kind == "f" else int  # Paddle casts both to x's type
        scale, bias = number(self.scale), number(self.bias)
        if bias and not self.bias_after_scale:
            return (x + bias) * scale
        scaled = x if scale == 1 else x * scale
        return scaled + bias if bias else scaled

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * self.scale


class Mean(Op, type="mean"):
    def infer(self, x: Spec) -> Spec:
        if x.dtype.kind != "f":
            raise ValueError(f"the input is {x.dtype}. Convert it with layers.cast(x, 'float32').")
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
