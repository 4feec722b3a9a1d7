"""Ops that divide by a norm."""

from feedline.program.ops.base import (
    Array,
    Context,
    Op,
    Spec,
    agree,
    normal_axis,
    product,
    require_floats,
)
from feedline.program.ops.elementwise import unbroadcast
from feedline.program.ops.math import as_matrix, same_dtype


def _dot(x: Array, y: Array, axis: int = 1) -> Array:
    return (x * y).sum(axis, keepdims=True)


class Norm(Op, type="norm", outputs="Out Norm"):
    axis: int = 1
    epsilon: float = 1e-10

    def infer(self, x: Spec) -> tuple[Spec, Spec]:
        require_floats(x)
        shape = list(x.shape)
        shape[normal_axis(self.axis, len(shape))] = 1
        return Spec(x.shape, x.dtype), Spec(tuple(shape), x.dtype)

    def compute(self, ctx: Context, x: Array) -> Array:
        ctx.saved = norm = ctx.xp.sqrt(_dot(x, x, self.axis) + self.epsilon)
        return x / norm, norm

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return (dy - y * _dot(dy, y, self.axis)) / ctx.saved


class CosSim(Op, type="cos_sim", inputs="X Y", outputs="Out XNorm YNorm"):
    def infer(self, x: Spec, y: Spec) -> tuple[Spec, Spec, Spec]:
        require_floats(x)
        same_dtype(x, y)
        if not agree(x.shape, (-1, *y.shape[1:]) if y.shape[0] == 1 else y.shape):
            raise ValueError(f"cannot pair the rows of {list(x.shape)} and {list(y.shape)}")
        out = x.like((x.shape[0], 1))
        return out, Spec(out.shape, x.dtype), Spec((y.shape[0], 1), x.dtype)

    def compute(self, ctx: Context, x: Array, y: Array) -> Array:
        x, y = as_matrix(x, 1), as_matrix(y, 1)
        x_norm, y_norm = ctx.xp.sqrt(_dot(x, x)), ctx.xp.sqrt(_dot(y, y))
        ctx.saved = (x, x_norm), (y, y_norm)
        return _dot(x, y) / (x_norm * y_norm), x_norm, y_norm

    def grad(self, ctx: Context, dout: Array, out: Array, x: Array, y: Array) -> Array:
        def towards(own: Array, own_norm: Array, other: Array, other_norm: Array) -> Array:
            gradient = (other / other_norm - own * (out / own_norm)) * (dout / own_norm)
            return unbroadcast(gradient, own.shape)

        first, second = ctx.saved
        return towards(*first, *second).reshape(x.shape), towards(*second, *first).reshape(y.shape)


class LayerNorm(Op, type="layer_norm", inputs="X Scale? Bias?", outputs="Y Mean Variance"):
    epsilon: float = 1e-5
    begin_norm_axis: int = 1

    def infer(self, x: Spec, scale: Spec | None, bias: Spec | None) -> tuple[Spec, Spec, Spec]:
        require_floats(x)
        if not 0 < self.begin_norm_axis < len(x.shape):
            raise ValueError(f"begin_norm_axis must be from 1 to {len(x.shape) - 1}")
        statistic = Spec((product(x.shape[: self.begin_norm_axis]),), x.dtype)
        return x, statistic, statistic

    def compute(self, ctx: Context, x: Array, scale: Array, bias: Array) -> Array:
        rows = as_matrix(x, self.begin_norm_axis)
        mean = rows.mean(1, keepdims=True)
        centred = rows - mean
        variance = _dot(centred, centred) / rows.shape[1]
        deviation = ctx.xp.sqrt(variance + self.epsilon)
        y = centred / deviation
        ctx.saved = y, deviation
        y = y if scale is None else y * scale
        y = y if bias is None else y + bias
        return y.reshape(x.shape), mean.reshape(-1), variance.reshape(-1)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, scale: Array, bias: Array) -> Array:
        normal, deviation = ctx.saved
        dy = dy.reshape(normal.shape)
        scaled = dy if scale is None else dy * scale
        width = normal.shape[1]
        dx = scaled - (scaled.sum(1, keepdims=True) + normal * _dot(scaled, normal)) / width
        return (
            (dx / deviation).reshape(x.shape),
            (dy * normal).sum(0) if ctx.needs[1] else None,
            dy.sum(0) if ctx.needs[2] else None,
        )
