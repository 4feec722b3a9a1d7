"""Arithmetic layers."""

from collections.abc import Sequence
from typing import Protocol

from feedline.program.dtypes import DTypeLike, var_type
from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.layer import Layer, apply, listed
from feedline.program.ops import clipping, elementwise, math, norms, ordering, reductions

Axes = int | Sequence[int] | None


class Binary(Protocol):
    def __call__(
        self,
        x: Variable,
        y: Variable,
        axis: int = -1,
        act: str | None = None,
        name: str | None = None,
    ) -> Variable: ...


def _binary(op: type[elementwise.Broadcasting]) -> Binary:
    def layer(
        x: Variable, y: Variable, axis: int = -1, act: str | None = None, name: str | None = None
    ) -> Variable:
        """The operand of lower rank starts at `axis` of the other, or by default ends with it."""
        return apply(op(axis=axis), x, y, name=name, act=act)

    layer.__name__ = layer.__qualname__ = op.type
    return export("layers.nn")(layer)


elementwise_add = _binary(elementwise.Add)
elementwise_sub = _binary(elementwise.Subtract)
elementwise_mul = _binary(elementwise.Multiply)
elementwise_div = _binary(elementwise.Divide)
elementwise_floordiv = _binary(elementwise.FloorDivide)
elementwise_mod = _binary(elementwise.Modulo)
elementwise_pow = _binary(elementwise.Power)
elementwise_max = _binary(elementwise.Maximum)
elementwise_min = _binary(elementwise.Minimum)


class Reduction(Protocol):
    def __call__(
        self, input: Variable, dim: Axes = None, keep_dim: bool = False, name: str | None = None
    ) -> Variable: ...


def _reduction(op: type[reductions.Reduce | reductions.ReduceAny]) -> Reduction:
    def layer(
        input: Variable, dim: Axes = None, keep_dim: bool = False, name: str | None = None
    ) -> Variable:
        """Over `dim`, by default all axes. A single value has shape [1]."""
        axes = [] if dim is None else listed(dim)
        reduce = op(dim=axes or [0], keep_dim=bool(keep_dim), reduce_all=not axes)
        return apply(reduce, input, name=name)

    layer.__name__ = layer.__qualname__ = op.type
    return export("layers.nn")(layer)


reduce_sum = _reduction(reductions.ReduceSum)
reduce_mean = _reduction(reductions.ReduceMean)
reduce_max = _reduction(reductions.ReduceMax)
reduce_min = _reduction(reductions.ReduceMin)
reduce_prod = _reduction(reductions.ReduceProd)
reduce_all = _reduction(reductions.ReduceAll)
reduce_any = _reduction(reductions.ReduceAny)


@export("layers.tensor")
def isfinite(x: Variable) -> Variable:
    """Whether all elements are."""
    return apply(reductions.IsFinite(), x)


@export("layers.tensor")
def has_inf(x: Variable) -> Variable:
    return apply(reductions.HasInf(), x)


@export("layers.tensor")
def has_nan(x: Variable) -> Variable:
    return apply(reductions.HasNan(), x)


@export("layers.ops")
def cumsum(
    x: Variable, axis: int | None = None, exclusive: bool | None = None, reverse: bool | None = None
) -> Variable:
    """By default along the last axis."""
    axis = -1 if axis is None else axis
    return apply(ordering.CumSum(axis=axis, exclusive=bool(exclusive), reverse=bool(reverse)), x)


@export("layers.nn")
def mean(x: Variable, name: str | None = None) -> Variable:
    return apply(math.Mean(), x, name=name)


@export("layers.tensor")
def cast(x: Variable, dtype: DTypeLike) -> Variable:
    return apply(math.Cast(in_dtype=x.dtype, out_dtype=var_type(dtype)), x)


@export("layers.nn")
def scale(
    x: Variable,
    scale: float | Variable = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: str | None = None,
) -> Variable:
    number, tensor = (1.0, scale) if isinstance(scale, Variable) else (float(scale), None)
    op = math.Scale(scale=number, bias=float(bias), bias_after_scale=bool(bias_after_scale))
    return apply(op, x, tensor, name=name, act=act)


@export("layers.tensor")
def sums(input: Variable | Sequence[Variable], out: Variable | None = None) -> Variable:
    """The elementwise sum of tensors of one shape."""
    return apply(math.Sum(), listed(input), out=out)


@export("layers.nn")
def sum(x: Variable | Sequence[Variable]) -> Variable:
    return sums(x)


@export("layers.nn")
def mul(
    x: Variable,
    y: Variable,
    x_num_col_dims: int = 1,
    y_num_col_dims: int = 1,
    name: str | None = None,
) -> Variable:
    op = math.Mul(x_num_col_dims=x_num_col_dims, y_num_col_dims=y_num_col_dims)
    return apply(op, x, y, name=name)


@export("layers.nn")
def matmul(
    x: Variable,
    y: Variable,
    transpose_x: bool = False,
    transpose_y: bool = False,
    alpha: float = 1.0,
    name: str | None = None,
) -> Variable:
    op = math.MatMul(
        transpose_X=bool(transpose_x), transpose_Y=bool(transpose_y), alpha=float(alpha)
    )
    return apply(op, x, y, name=name)


@export("layers.nn")
def clip(x: Variable, min: float, max: float, name: str | None = None) -> Variable:
    op = clipping.Clip(min=float(min), max=float(max))
    return Layer("clip", name).result(op, x, names=[name] if name else [])


@export("layers.nn")
def clip_by_norm(x: Variable, max_norm: float, name: str | None = None) -> Variable:
    op = clipping.ClipByNorm(max_norm=float(max_norm))
    return Layer("clip_by_norm", name).result(op, x, names=[name] if name else [])


@export("layers.nn")
def l2_normalize(
    x: Variable, axis: int | None, epsilon: float = 1e-12, name: str | None = None
) -> Variable:
    axis = 0 if len(x.shape) == 1 else 1 if axis is None else axis
    return Layer("l2_normalize", name).result(norms.Norm(axis=axis, epsilon=float(epsilon)), x)


@export("layers.nn")
def cos_sim(X: Variable, Y: Variable) -> Variable:
    """The cosine between each row of X and the same row of Y, or its only row."""
    return apply(norms.CosSim(), X, Y)
