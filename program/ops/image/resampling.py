"""Resizing, padding and adaptive averages, which all treat each axis of an image by itself.

A rule gives, for each new position on an axis, some old positions and their weights. The gradient
uses the same table turned round, so both directions only gather.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.program.ops.base import Array, Context, Op, Shape, Spec, Table
from feedline.program.ops.borders import block, surrounded
from feedline.program.ops.sizes import actual_sizes

Taps = tuple[Table, Table]  # positions and weights, both [new size, taps]


class Resampling(NamedTuple):
    """What `rule(size, new, *options)` does to one axis."""

    axis: int
    rule: Callable[..., Taps]
    size: int
    new: int
    options: tuple[Any, ...] = ()

    def apply(self, ctx: Context, x: Array, backwards: bool) -> Array:
        key = self.rule, backwards, x.dtype.name, self.size, self.new, *self.options
        positions, weights = map(ctx.machine.constant, ctx.machine.derive(_taps, *key))
        wide = -1, *[1] * (x.ndim - self.axis - 1)
        terms = (
            x.take(positions[:, tap], self.axis) * weights[:, tap].reshape(wide)
            for tap in range(positions.shape[1])
        )
        return functools.reduce(ctx.xp.add, terms)


def resample(ctx: Context, x: Array, axes: Sequence[Resampling], backwards: bool = False) -> Array:
    """The last axis is the slowest to gather along, so it is done when the image is smallest."""
    grows = axes and bool(axes[-1].new > axes[-1].size) != backwards
    for each in axes[::-1] if grows else axes:
        x = each.apply(ctx, x, backwards)
    return x


@functools.lru_cache(256)
def _taps(rule: Callable[..., Taps], backwards: bool, dtype: str, size: int, *options: Any) -> Taps:
    positions, weights = rule(size, *options)
    new, tap = np.nonzero(weights)
    owners, sources, shares = new, positions[new, tap], weights[new, tap]
    if backwards:
        order = sources.argsort(kind="stable")
        owners, sources, shares = sources[order], owners[order], shares[order]
    turns = np.arange(len(owners)) - owners.searchsorted(owners)
    shape = size if backwards else len(positions), turns.max() + 1
    positions, weights = np.zeros(shape, np.int64), np.zeros(shape, dtype)
    positions[owners] = sources[:, None]  # a tap without weight reads nothing that the others don't
    positions[owners, turns], weights[owners, turns] = sources, shares
    return positions, weights


def _ratio(size: int, new: int, align_corners: bool) -> np.float32:
    ratio = 0 if new == 1 else (size - 1) / (new - 1) if align_corners else size / new
    return np.float32(ratio)  # Paddle's rounding decides which pixel is nearest


def _nearest(size: int, new: int, align_corners: bool, align_mode: int) -> Taps:
    points = np.arange(new, dtype="float32")[:, None] * _ratio(size, new, align_corners)
    return (points.astype(float) + 0.5 * align_corners).astype(int), np.ones((new, 1))


def _linear(size: int, new: int, align_corners: bool, align_mode: int) -> Taps:
    half = 0.5 * (align_mode == 0 and not align_corners)
    points = (np.arange(new) + half) * _ratio(size, new, align_corners) - half
    share, low = np.modf(np.maximum(points, 0))
    positions = np.minimum(low.astype(int)[:, None] + [0, 1], size - 1)
    return positions, np.stack([1 - share, share], 1)


def _scaled(size: int, scale: Any) -> int:
    return int(np.float32(size) * np.float32(scale).reshape(()))


class BilinearResize(Op, type="bilinear_interp", inputs="X OutSize? SizeTensor*? Scale?"):
    out_d: int = -1
    out_h: int = -1
    out_w: int = -1
    scale: float = 0.0
    interp_method: str = "bilinear"
    align_corners: bool = True
    align_mode: int = 1
    data_layout: str = "NCHW"
    rank = 2

    @property
    def _axes(self) -> range:
        first = 1 if self.data_layout == "NHWC" else 2
        return range(first, first + self.rank)

    def _sizes(self, shape: Shape, scaled: Callable[[int], int] | None) -> list[int]:
        if scaled is None:
            return [self.out_d, self.out_h, self.out_w][-self.rank :]
        return [scaled(shape[axis]) for axis in self._axes]

    def infer(self, x: Spec, tensor: Spec | None, tensors: list[Spec], scale: Spec | None) -> Spec:
        if len(x.shape) != self.rank + 2:
            raise ValueError(f"the input must have {self.rank + 2} sizes, not {list(x.shape)}")
        sizes = self._sizes(x.shape, (lambda n: _scaled(n, self.scale)) if self.scale > 0 else None)
        shape = list(x.shape)
        shape[self._axes.start : self._axes.stop] = [size if size > 0 else -1 for size in sizes]
        return x.like(shape)

    def compute(self, ctx: Context, x: Array, tensor: Array, tensors: Any, scale: Array) -> Array:
        factor = self.scale if scale is None else ctx.table(scale)
        scaled = functools.partial(_scale_now, ctx, factor)
        sizes = self._sizes(x.shape, scaled if scale is not None or self.scale > 0 else None)
        sizes = actual_sizes(ctx, sizes, tensor, tensors)
        if len(sizes) != self.rank or not all(size > 0 for size in sizes):
            raise ValueError(f"the new shape must be {self.rank} positive sizes, not {sizes}")
        rule = _nearest if self.interp_method == "nearest" else _linear
        ctx.saved = [
            Resampling(axis, rule, x.shape[axis], new, (self.align_corners, self.align_mode))
            for axis, new in zip(self._axes, sizes, strict=True)
            if new != x.shape[axis]
        ]
        values = x if x.dtype.kind == "f" else x.astype("float32")
        return resample(ctx, values, ctx.saved).astype(x.dtype, copy=False)

    def grad(self, ctx: Context, dy: Array, *_: Any) -> Array:
        return resample(ctx, dy, ctx.saved, backwards=True)

    def grad_slots(self) -> Sequence[int]:
        return (0,)


def _scale_now(ctx: Context, factor: Any, size: int) -> Any:
    return ctx.machine.derive(_scaled, size, factor)


class NearestResize(BilinearResize, type="nearest_interp"):
    interp_method: str = "nearest"


class TrilinearResize(BilinearResize, type="trilinear_interp"):
    interp_method: str = "trilinear"
    rank = 3


def _extended(size: int, new: int, before: int, mode: str) -> Taps:
    positions = np.arange(new)[:, None] - before
    if mode == "edge":
        return positions.clip(0, size - 1), np.ones((new, 1))
    if max(before, new - size - before) >= size:
        raise ValueError(f"a side of {size} can be reflected by at most {size - 1}")
    return size - 1 - abs(size - 1 - abs(positions)), np.ones((new, 1))


class Pad2d(Op, type="pad2d", inputs="X Paddings?"):
    paddings: Sequence[int] = ()  # top, bottom, left, right
    mode: str = "constant"
    pad_value: float = 0.0
    data_format: str = "NCHW"

    def _layout(self, shape: Shape, paddings: Sequence[int]) -> tuple[list[int], Shape]:
        """Where the input starts on each axis, and the output's shape."""
        if len(shape) != 4 or len(paddings) != 4 or any(side < 0 for side in paddings):
            raise ValueError(f"cannot pad images {list(shape)} by the four widths {list(paddings)}")
        first = 1 if self.data_format == "NHWC" else 2
        sides = [*[0, 0] * first, *paddings, *[0, 0] * (2 - first)]
        widths = zip(shape, sides[::2], sides[1::2], strict=True)
        return sides[::2], tuple(-1 if n == -1 else a + n + b for n, a, b in widths)

    def infer(self, x: Spec, tensor: Spec | None) -> Spec:
        if self.mode not in ("constant", "reflect", "edge"):
            raise ValueError(f"mode must be 'constant', 'reflect' or 'edge', not {self.mode!r}")
        if tensor is None:
            return x.like(self._layout(x.shape, self.paddings)[1])
        padded = self._layout(x.shape, [1] * 4)[1]
        return x.like([n if n == old else -1 for n, old in zip(padded, x.shape, strict=True)])

    def compute(self, ctx: Context, x: Array, tensor: Array) -> Array:
        starts, shape = self._layout(x.shape, actual_sizes(ctx, self.paddings, tensor))
        if self.mode == "constant":
            ctx.saved = block(starts, x.shape, shape)
            return surrounded(ctx, x, ctx.saved, shape, self.pad_value)
        ctx.saved = [
            Resampling(axis, _extended, size, shape[axis], (starts[axis], self.mode))
            for axis, size in enumerate(x.shape)
            if size != shape[axis]
        ]
        return resample(ctx, x, ctx.saved)

    def grad(self, ctx: Context, dy: Array, *_: Array) -> Array:
        return dy[ctx.saved] if self.mode == "constant" else resample(ctx, dy, ctx.saved, True)
