"""Ops that weight, combine or move the channels of images."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from feedline.program.ops.base import (
    Array,
    Context,
    Int64,
    Op,
    Shape,
    Spec,
    normal_axis,
    product,
    require_floats,
)
from feedline.program.ops.elementwise import unbroadcast
from feedline.program.ops.math import same_dtype


def per_channel(values: Array, axis: int, like: Array) -> Array:
    return values.reshape(-1, *[1] * (like.ndim - axis - 1))


def sum_per_channel(x: Array, axis: int) -> Array:
    return x.sum(tuple(other for other in range(x.ndim) if other != axis))


class AffineChannel(Op, type="affine_channel", inputs="X Scale Bias"):
    data_layout: str = "NCHW"

    def _axis(self, rank: int) -> int:
        return 1 if self.data_layout == "NCHW" else rank - 1

    def infer(self, x: Spec, scale: Spec, bias: Spec) -> Spec:
        same_dtype(x, scale, bias)
        channels = x.shape[self._axis(len(x.shape))]
        if len({channels, product(scale.shape), product(bias.shape)} - {-1}) > 1:
            raise ValueError(f"the scale and the bias need a value for each of {channels} channels")
        return x

    def compute(self, ctx: Context, x: Array, scale: Array, bias: Array) -> Array:
        axis = self._axis(x.ndim)
        return x * per_channel(scale, axis, x) + per_channel(bias, axis, x)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, scale: Array, bias: Array) -> Array:
        axis = self._axis(x.ndim)
        return (
            dy * per_channel(scale, axis, x),
            sum_per_channel(dy * x, axis).reshape(scale.shape) if ctx.needs[1] else None,
            sum_per_channel(dy, axis).reshape(bias.shape) if ctx.needs[2] else None,
        )


class PRelu(Op, type="prelu", inputs="X Alpha"):
    mode: str = "all"

    def infer(self, x: Spec, alpha: Spec) -> Spec:
        same_dtype(x, alpha)
        return x

    def compute(self, ctx: Context, x: Array, alpha: Array) -> Array:
        own = {"all": (), "channel": x.shape[1:2], "element": x.shape[1:]}[self.mode]
        ctx.saved = alpha.reshape(1, *own, *[1] * (x.ndim - len(own) - 1))
        return ctx.xp.where(x > 0, x, x * ctx.saved)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, alpha: Array) -> Array:
        dalpha = unbroadcast(dy * ctx.xp.minimum(x, 0), ctx.saved.shape).reshape(alpha.shape)
        return ctx.xp.where(x > 0, dy, dy * ctx.saved), dalpha


class MaxOut(Op, type="maxout"):
    """The largest of each `groups` neighbouring channels."""

    groups: int = 2
    axis: int = 1

    def infer(self, x: Spec) -> Spec:
        require_floats(x)
        shape, axis = list(x.shape), normal_axis(self.axis, len(x.shape))
        if self.groups < 1 or shape[axis] % self.groups:
            raise ValueError(f"{shape[axis]} channels cannot be taken {self.groups} at a time")
        shape[axis] //= self.groups
        return Spec(tuple(shape), x.dtype)

    def compute(self, ctx: Context, x: Array) -> Array:
        axis = self.axis % x.ndim
        ctx.saved = x.reshape(*x.shape[:axis], -1, self.groups, *x.shape[axis + 1 :])
        return ctx.saved.max(axis + 1)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        axis = self.axis % x.ndim + 1
        turns = per_channel(ctx.xp.arange(self.groups), axis, ctx.saved)
        won = ctx.saved.argmax(axis, keepdims=True) == turns
        return (ctx.xp.expand_dims(dy, axis) * won).reshape(x.shape)


class Rearrangement(Op):
    """Splits the axes of images, puts them in `order` and merges them. Subclasses give `shapes`."""

    order: ClassVar[Sequence[int]]
    keeps_values: ClassVar[bool] = True

    def shapes(self, c: int, h: int, w: int) -> tuple[Shape, Shape]:
        """One image's shape when it is split, and in the end."""
        raise NotImplementedError

    def infer(self, x: Spec) -> Spec:
        if len(x.shape) != 4:
            raise ValueError(f"the input must be a batch of images, not {list(x.shape)}")
        split, merged = self.shapes(*x.shape[1:])
        if -1 not in x.shape[1:] and len(set(map(math.prod, (x.shape[1:], split, merged)))) > 1:
            raise ValueError(f"the sizes of {list(x.shape)} do not divide by {self.attrs}")
        return Spec((x.shape[0], *(max(size, -1) for size in merged)), x.dtype)

    def compute(self, ctx: Context, x: Array) -> Array:
        split, merged = self.shapes(*x.shape[1:])
        moved = x.reshape(x.shape[0], *split).transpose(self.order)
        ctx.saved = moved.shape
        return moved.reshape(x.shape[0], *merged)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy.reshape(ctx.saved).transpose(np.argsort(self.order).tolist()).reshape(x.shape)


class ShuffleChannel(Rearrangement, type="shuffle_channel"):
    group: int = 1
    order = 0, 2, 1, 3, 4

    def shapes(self, c: int, h: int, w: int) -> tuple[Shape, Shape]:
        return (self.group, c // self.group, h, w), (c, h, w)


class PixelShuffle(Rearrangement, type="pixel_shuffle"):
    upscale_factor: int = 1
    order = 0, 1, 4, 2, 5, 3

    def shapes(self, c: int, h: int, w: int) -> tuple[Shape, Shape]:
        k = self.upscale_factor
        return (c // k**2, k, k, h, w), (c // k**2, h * k, w * k)


class SpaceToDepth(Rearrangement, type="space_to_depth"):
    """Darknet's `reorg`: the shape that the name suggests, but the order of its inverse."""

    blocksize: Int64 = 2
    order = 0, 3, 4, 1, 5, 2

    def shapes(self, c: int, h: int, w: int) -> tuple[Shape, Shape]:
        k = self.blocksize
        return (k, k, c // k**2, h, w), (c * k**2, h // k, w // k)


class TemporalShift(Op, type="temporal_shift"):
    """In each `seg_num` frames, a share of the channels moves a frame on, and as many move back."""

    seg_num: int = 1
    shift_ratio: float = 0.25

    def infer(self, x: Spec) -> Spec:
        if len(x.shape) != 4 or self.seg_num < 1 or not 0 < self.shift_ratio <= 0.5:
            raise ValueError("needs images, a positive seg_num and a shift_ratio of at most 0.5")
        return x

    def compute(self, ctx: Context, x: Array) -> Array:
        return self._shifted(ctx, x, slice(1, None), slice(None, -1))

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return self._shifted(ctx, dy, slice(None, -1), slice(1, None))

    def _shifted(self, ctx: Context, x: Array, to: slice, source: slice) -> Array:
        if x.shape[0] % self.seg_num:
            raise ValueError(f"{x.shape[0]} frames are not whole clips of {self.seg_num}")
        clips = x.reshape(-1, self.seg_num, *x.shape[1:])
        first, second = (int(np.float32(self.shift_ratio) * (k * int(x.shape[1]))) for k in (1, 2))
        y = ctx.xp.zeros(clips.shape, x.dtype)
        y[:, to, :first] = clips[:, source, :first]
        y[:, source, first:second] = clips[:, to, first:second]
        y[:, :, second:] = clips[:, :, second:]
        return y.reshape(x.shape)
