"""Sampling images at given points. A point is (x, y), with the corner pixels at -1 and 1."""

import itertools
from collections.abc import Sequence

import numpy as np

from feedline.program.ops.base import Array, Context, Op, Spec, agree, require_floats
from feedline.program.ops.math import same_dtype
from feedline.program.ops.sizes import actual_sizes
from feedline.program.ops.sparse import sum_rows


class AffineGrid(Op, type="affine_grid", inputs="Theta OutputShape?", outputs="Output"):
    """Where each image's 2 by 3 matrix takes the points of a regular grid."""

    output_shape: Sequence[int] = ()  # NCHW

    def infer(self, theta: Spec, tensor: Spec | None) -> Spec:
        require_floats(theta)
        if not agree(theta.shape, (-1, 2, 3)):
            raise ValueError(f"theta must be [images, 2, 3], not {list(theta.shape)}")
        if tensor is None and len(self.output_shape) != 4:
            raise ValueError(f"out_shape must have four sizes, not {list(self.output_shape)}")
        return theta.like((theta.shape[0], *(self.output_shape[2:] or (-1, -1)), 2))

    def compute(self, ctx: Context, theta: Array, tensor: Array) -> Array:
        _, _, height, width = actual_sizes(ctx, self.output_shape, tensor)
        points = ctx.machine.derive(_regular, height, width, theta.dtype.name)
        ctx.saved = ctx.machine.constant(points).reshape(1, height, width, 1, 3)
        return (ctx.saved * theta.reshape(-1, 1, 1, 2, 3)).sum(4)

    def grad(self, ctx: Context, dy: Array, *_: Array) -> Array:
        return (dy[..., None] * ctx.saved).sum((1, 2))


def _regular(height: int, width: int, dtype: str) -> Array:
    x, y = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
    return np.stack([x, y, np.ones_like(x)], -1).reshape(-1, 3).astype(dtype)


class GridSampler(Op, type="grid_sampler", inputs="X Grid", outputs="Output"):
    """Bilinear samples, with zeros around the image."""

    def infer(self, x: Spec, grid: Spec) -> Spec:
        require_floats(x)
        same_dtype(x, grid)
        if len(x.shape) != 4 or not agree(grid.shape, (x.shape[0], -1, -1, 2)):
            raise ValueError(
                f"it takes NCHW images and a grid [N, H, W, 2], not {list(x.shape)} and "
                f"{list(grid.shape)}"
            )
        return x.like((*x.shape[:2], *grid.shape[1:3]))

    def compute(self, ctx: Context, x: Array, grid: Array) -> Array:
        count, channels, height, width = x.shape
        pixels = x.transpose(0, 2, 3, 1).reshape(-1, channels)
        tops = ctx.xp.arange(count).reshape(-1, 1, 1) * height
        sides = _neighbours(ctx, grid[..., 0], width), _neighbours(ctx, grid[..., 1], height)
        y, ctx.saved = ctx.xp.zeros((*grid.shape[:3], channels), x.dtype), []
        for (column, across, dacross), (row, down, ddown) in itertools.product(*sides):
            places = (tops + row) * width + column
            values = pixels.take(places, 0)
            y = y + values * (across * down)[..., None]
            ctx.saved.append((places, values, across * down, (dacross * down, across * ddown)))
        return y.transpose(0, 3, 1, 2)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, grid: Array) -> Array:
        count, channels, height, width = x.shape
        dy, dx, dgrid = dy.transpose(0, 2, 3, 1), ctx.xp.zeros_like(x), ctx.xp.zeros_like(grid)
        for places, values, weight, slopes in ctx.saved:
            if ctx.needs[0]:
                shares = (dy * weight[..., None]).reshape(-1, channels)
                pixels = sum_rows(ctx.xp, count * height * width, places, shares)
                dx = dx + pixels.reshape(count, height, width, channels).transpose(0, 3, 1, 2)
            dgrid = dgrid + ctx.xp.stack(slopes, 3) * (dy * values).sum(3, keepdims=True)
        return dx, dgrid


def _neighbours(ctx: Context, points: Array, size: int) -> list[tuple[Array, Array, Array]]:
    """The pixel before each point on one axis and the one after: place, weight and its slope."""
    points = (points + 1) * (size - 1) / 2
    before, found = ctx.xp.floor(points), []
    for place, sign in ((before, -1), (before + 1, 1)):
        inside = (place >= 0) & (place < size)
        slope = inside.astype(points.dtype) * sign
        weight = (points - place + sign) * slope
        found.append(
            (ctx.xp.where(inside, place, 0).astype("int64"), weight, slope * (size - 1) / 2)
        )
    return found
