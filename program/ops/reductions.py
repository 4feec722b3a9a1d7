"""Ops that reduce axes away."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from feedline.program.ops.base import Array, Context, Op, Shape, Spec, normal_axis


class Reduce(Op):
    """Subclasses give `reduce`, which keeps the axes, and `spread`, its gradient."""

    dim: Sequence[int] = (0,)
    keep_dim: bool = False
    reduce_all: bool = False

    def axes(self, rank: int) -> tuple[int, ...]:
        chosen = range(rank) if self.reduce_all else self.dim
        return tuple(sorted({normal_axis(axis, rank) for axis in chosen}))

    def shape_for(self, shape: Shape) -> Shape:
        axes = self.axes(len(shape))
        if self.keep_dim:
            return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
        return tuple(size for axis, size in enumerate(shape) if axis not in axes) or (1,)

    def infer(self, x: Spec) -> Spec:
        lod_level = 0 if 0 in self.axes(len(x.shape)) else x.lod_level
        return Spec(self.shape_for(x.shape), x.dtype, lod_level)

    def compute(self, ctx: Context, x: Array) -> Array:
        ctx.saved = self.reduce(x, self.axes(x.ndim))
        return ctx.saved.reshape(self.shape_for(x.shape))

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return ctx.xp.broadcast_to(self.spread(dy.reshape(ctx.saved.shape), ctx.saved, x), x.shape)

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        raise NotImplementedError

    def spread(self, dy: Array, y: Array, x: Array) -> Array:
        raise NotImplementedError


class ReduceSum(Reduce, type="reduce_sum"):
    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        return x.sum(axes, keepdims=True).astype(x.dtype, copy=False)

    def spread(self, dy: Array, y: Array, x: Array) -> Array:
        return dy


class ReduceMean(ReduceSum, type="reduce_mean"):
    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        mean = super().reduce(x, axes) / math.prod(x.shape[axis] for axis in axes)
        return mean.astype(x.dtype, copy=False)

    def spread(self, dy: Array, y: Array, x: Array) -> Array:
        return dy * (y.size / max(x.size, 1))


class ReduceMax(Reduce, type="reduce_max"):
    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        return x.max(axes, keepdims=True)

    def spread(self, dy: Array, y: Array, x: Array) -> Array:
        return dy * (x == y)  # each of several equal extremes gets all of it, as in Paddle


class ReduceMin(ReduceMax, type="reduce_min"):
    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        return x.min(axes, keepdims=True)


class ReduceProd(Reduce, type="reduce_prod"):
    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        return x.prod(axes, keepdims=True).astype(x.dtype, copy=False)

    def spread(self, dy: Array, y: Array, x: Array) -> Array:
        return dy * y / x


class ReduceAny(Op, type="reduce_any"):
    dim: Sequence[int] = (0,)
    keep_dim: bool = False
    reduce_all: bool = False
    extreme: ClassVar[type[Reduce]] = ReduceMax

    def infer(self, x: Spec) -> Spec:
        if x.dtype != bool:
            raise ValueError(f"the input is {x.dtype}. Convert it with layers.cast(x, 'bool').")
        return self.extreme(**self.attrs).infer(x)

    def compute(self, ctx: Context, x: Array) -> Array:
        return self.extreme(**self.attrs).compute(ctx, x.astype("int32")) > 0


class ReduceAll(ReduceAny, type="reduce_all"):
    extreme = ReduceMin


class Finding(Op):
    """Whether any element is of some kind. Subclasses give `find`."""

    def infer(self, x: Spec) -> Spec:
        return Spec((1,), np.dtype(bool))

    def compute(self, ctx: Context, x: Array) -> Array:
        return self.find(ctx, x).sum(keepdims=True).reshape(1) > 0

    def find(self, ctx: Context, x: Array) -> Array:
        raise NotImplementedError


class HasNan(Finding, type="isnan"):
    def find(self, ctx: Context, x: Array) -> Array:
        return x != x


class HasInf(Finding, type="isinf"):
    def find(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.abs(x) == math.inf


class IsFinite(Finding, type="isfinite"):
    def find(self, ctx: Context, x: Array) -> Array:
        return x - x != 0

    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.logical_not(super().compute(ctx, x))
