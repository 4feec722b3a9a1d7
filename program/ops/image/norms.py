"""Normalisation within each image, and of weights."""

import functools
from collections.abc import Sequence

from feedline.program.ops.base import Array, Context, Op, Shape, Spec, normal_axis, require_floats
from feedline.program.ops.image.channels import per_channel, sum_per_channel
from feedline.program.ops.shapes import along


class PerImageNorm(Op, inputs="X Scale? Bias?", outputs="Y"):
    """Subclasses give `grouping`."""

    epsilon: float = 1e-5

    def grouping(self, shape: Shape) -> tuple[int, int]:
        """The channels' axis, and how many groups they form."""
        raise NotImplementedError

    def infer(self, x: Spec, scale: Spec | None, bias: Spec | None) -> Spec:
        require_floats(x)
        if len(x.shape) < 2:
            raise ValueError(f"the input needs a batch and channels, but is {list(x.shape)}")
        axis, groups = self.grouping(x.shape)
        if groups < 1 or x.shape[axis] % groups:
            raise ValueError(f"{x.shape[axis]} channels cannot be split into {groups} groups")
        return x

    def _grouped(self, x: Array) -> tuple[Array, tuple[int, ...]]:
        """`x` with its channels as two axes, and the axes that one group of one image spans."""
        axis, groups = self.grouping(x.shape)
        shape = *x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :]
        return x.reshape(shape), tuple(a for a in range(1, len(shape)) if a != axis)

    def compute(self, ctx: Context, x: Array, scale: Array, bias: Array) -> Array:
        (parts, inner), (axis, _) = self._grouped(x), self.grouping(x.shape)
        centred = parts - parts.mean(inner, keepdims=True)
        inverse = 1 / ctx.xp.sqrt((centred * centred).mean(inner, keepdims=True) + self.epsilon)
        ctx.saved = centred * inverse, inverse
        y = ctx.saved[0].reshape(x.shape)
        y = y if scale is None else y * per_channel(scale, axis, x)
        return y if bias is None else y + per_channel(bias, axis, x)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, scale: Array, bias: Array) -> Array:
        (normal, inverse), (axis, _) = ctx.saved, self.grouping(x.shape)
        scaled, inner = self._grouped(dy if scale is None else dy * per_channel(scale, axis, x))
        level, slope = (v.mean(inner, keepdims=True) for v in (scaled, scaled * normal))
        return (
            ((scaled - level - normal * slope) * inverse).reshape(x.shape),
            sum_per_channel(dy * normal.reshape(x.shape), axis) if ctx.needs[1] else None,
            sum_per_channel(dy, axis) if ctx.needs[2] else None,
        )


class InstanceNorm(PerImageNorm, type="instance_norm"):
    scratch_outputs = "SavedMean", "SavedVariance"

    def grouping(self, shape: Shape) -> tuple[int, int]:
        return 1, shape[1]


class GroupNorm(PerImageNorm, type="group_norm"):
    groups: int = 1
    data_layout: str = "NCHW"
    scratch_outputs = "Mean", "Variance"

    def grouping(self, shape: Shape) -> tuple[int, int]:
        return len(shape) - 1 if self.data_layout == "NHWC" else 1, self.groups


class LocalResponseNorm(Op, type="lrn"):
    """Divides by a power of the squares summed over `n` neighbouring channels."""

    n: int = 5
    k: float = 2.0
    alpha: float = 1e-4
    beta: float = 0.75
    data_format: str = "NCHW"
    scratch_outputs = ("MidOut",)

    def infer(self, x: Spec) -> Spec:
        require_floats(x)
        if len(x.shape) != 4 or self.n < 1 or self.n % 2 == 0:
            raise ValueError(f"needs images and an odd n, not {list(x.shape)} and n={self.n}")
        return x

    def _nearby(self, ctx: Context, x: Array) -> Array:
        axis = 3 if self.data_format == "NHWC" else 1
        count, shape = x.shape[axis], list(x.shape)
        shape[axis] += self.n - 1
        padded = ctx.xp.zeros(shape, x.dtype)
        shifts = [along(axis, slice(first, first + count)) for first in range(self.n)]
        padded[shifts[self.n // 2]] = x
        return functools.reduce(ctx.xp.add, (padded[shift] for shift in shifts))

    def compute(self, ctx: Context, x: Array) -> Array:
        level = self._nearby(ctx, x * x) * self.alpha + self.k
        ctx.saved = level, ctx.xp.exp(ctx.xp.log(level) * -self.beta)
        return x * ctx.saved[1]

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        level, factor = ctx.saved
        return dy * factor - x * self._nearby(ctx, dy * y / level) * (2 * self.alpha * self.beta)


class SpectralNorm(Op, type="spectral_norm", inputs="Weight U V"):
    """Divides by the largest singular value. As in Paddle, every run iterates from U and V."""

    dim: int = 0
    power_iters: int = 1
    eps: float = 1e-12

    def infer(self, weight: Spec, u: Spec, v: Spec) -> Spec:
        require_floats(weight)
        normal_axis(self.dim, len(weight.shape))
        return weight

    def compute(self, ctx: Context, weight: Array, u: Array, v: Array) -> Array:
        def unit(vector: Array) -> Array:
            return vector / (ctx.xp.sqrt((vector * vector).sum(keepdims=True)) + self.eps)

        moved = ctx.xp.moveaxis(weight, self.dim, 0)
        matrix, u, v = moved.reshape(u.size, v.size), u.reshape(-1, 1), v.reshape(1, -1)
        for _ in range(self.power_iters):
            v = unit((matrix * u).sum(0, keepdims=True))
            u = unit((matrix * v).sum(1, keepdims=True))
        direction = ctx.xp.moveaxis((u * v).reshape(moved.shape), 0, self.dim)
        ctx.saved = direction, (weight * direction).sum(keepdims=True)
        return weight / ctx.saved[1]

    def grad(self, ctx: Context, dy: Array, y: Array, *_: Array) -> Array:
        direction, largest = ctx.saved
        return (dy - direction * (dy * y).sum(keepdims=True)) / largest

    def grad_slots(self) -> Sequence[int]:
        return (0,)
