"""Pooling to a given size, with windows that divide the image as evenly as they can."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from feedline.program.ops.base import Array, Context, Op, Spec, Table, require_floats
from feedline.program.ops.image.resampling import Resampling, Taps, resample
from feedline.program.ops.sparse import sum_rows


def spans(starts: Table, ends: Table) -> Taps:
    """The positions from each start to its end, the last repeated at no weight to fill the row."""
    lengths = (ends - starts)[:, None]
    steps = np.arange(max(lengths.max(), 1))
    return starts[:, None] + np.minimum(steps, lengths - 1), (steps < lengths) / lengths.clip(1)


def _windows(size: int, new: int) -> Taps:
    steps = np.arange(new)
    return spans(steps * size // new, -(-(steps + 1) * size // new))


def averaging(shape: Sequence[int], sizes: Sequence[int]) -> list[Resampling]:
    """What takes the last axes of `shape` to `sizes` by averages."""
    first = len(shape) - len(sizes)
    return [Resampling(axis, _windows, shape[axis], new) for axis, new in enumerate(sizes, first)]


def adaptive_average(ctx: Context, x: Array, sizes: Sequence[int]) -> Array:
    if all(size == 1 for size in sizes):
        return x.mean(tuple(range(2, x.ndim)), keepdims=True)
    return resample(ctx, x, averaging(x.shape, sizes))


def adaptive_average_grad(ctx: Context, dy: Array, x: Array) -> Array:
    if all(size == 1 for size in dy.shape[2:]):
        return ctx.xp.broadcast_to(dy / math.prod(x.shape[2:]), x.shape)
    return resample(ctx, dy, averaging(x.shape, dy.shape[2:]), backwards=True)


def window_cells(sides: Sequence[int], positions: Sequence[Table]) -> Table:
    """From each axis's [windows, positions], the flat cells of each window, in row-major order."""
    cells = np.zeros((1, 1), np.int64)
    for side, along in zip(sides, positions, strict=True):
        grown = cells[:, None, :, None] * side + along[None, :, None, :]
        cells = grown.reshape(len(cells) * len(along), -1)
    return cells


def largest(ctx: Context, planes: Array, cells: Array) -> tuple[Array, Array]:
    """For each plane and each row of `cells`, the first largest value and its cell."""
    turns = planes.take(cells, 1).argmax(2)
    winners = cells.reshape(-1).take(turns + ctx.xp.arange(cells.shape[0]) * cells.shape[1])
    return ctx.xp.take_along_axis(planes, winners, 1), winners


def _adaptive_cells(sides: Sequence[int], sizes: Sequence[int]) -> Table:
    return window_cells(sides, [_windows(*pair)[0] for pair in zip(sides, sizes, strict=True)])


class AdaptiveMaxPool2d(Op, type="max_pool2d_with_index", outputs="Out Mask"):
    ksize: Sequence[int] = (1, 1)
    adaptive: bool = True
    neutral_attrs: ClassVar = {
        "global_pooling": (False,),
        "paddings": ((0, 0), (0, 0, 0)),
        "pooling_type": ("max",),
        "strides": ((1, 1), (1, 1, 1)),
    }

    def infer(self, x: Spec) -> tuple[Spec, Spec]:
        require_floats(x)
        if not self.adaptive:
            raise ValueError("only its adaptive form is supported")
        if len(x.shape) != len(self.ksize) + 2:
            raise ValueError(f"cannot pool {list(x.shape)} to {list(self.ksize)}")
        shape = *x.shape[:2], *self.ksize
        return Spec(shape, x.dtype), Spec(shape, np.dtype("int32"))

    def compute(self, ctx: Context, x: Array) -> Array:
        cells = ctx.machine.derive(_adaptive_cells, x.shape[2:], tuple(self.ksize))
        planes = x.reshape(x.shape[0] * x.shape[1], math.prod(x.shape[2:]))
        values, winners = largest(ctx, planes, ctx.machine.constant(cells))
        ctx.saved = winners + ctx.xp.arange(planes.shape[0])[:, None] * planes.shape[1]
        shape = *x.shape[:2], *self.ksize
        return values.reshape(shape), winners.astype("int32").reshape(shape)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return sum_rows(ctx.xp, x.size, ctx.saved.reshape(-1), dy.reshape(-1)).reshape(x.shape)


class AdaptiveMaxPool3d(AdaptiveMaxPool2d, type="max_pool3d_with_index"):
    pass
