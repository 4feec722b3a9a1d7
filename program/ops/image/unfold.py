"""The windows of an image as the columns of a matrix."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from feedline.program.ops.base import Array, Context, Op, Shape, Spec, product
from feedline.program.ops.image.windows import Slide, WindowOp


class Unfold(Op, type="unfold", outputs="Y"):
    kernel_sizes: Sequence[int] = (1, 1)
    strides: Sequence[int] = (1, 1)
    paddings: Sequence[int] = (0, 0, 0, 0)  # top, left, bottom, right
    dilations: Sequence[int] = (1, 1)

    def _slides(self, shape: Shape) -> list[Slide]:
        window = WindowOp(
            strides=self.strides, paddings=[*self.paddings[::2], *self.paddings[1::2]]
        )
        sides = zip(window.nchw_shape(shape)[2:], self.kernel_sizes, self.dilations, strict=True)
        return [window.slide(axis, *side) for axis, side in enumerate(sides)]

    def infer(self, x: Spec) -> Spec:
        places = product([slide.steps for slide in self._slides(x.shape)])
        return Spec((x.shape[0], product([x.shape[1], *self.kernel_sizes]), places), x.dtype)

    def _cells(self, shape: Shape) -> Iterator[tuple[Any, Any]]:
        """For each cell of the window, its part of the windows and what it sees of the images."""
        rows, columns = self._slides(shape)
        for i, j in itertools.product(range(rows.window), range(columns.window)):
            steps, pixels = zip(rows.overlap(i), columns.overlap(j), strict=True)
            yield (..., i, j, *steps), (..., *pixels)

    def compute(self, ctx: Context, x: Array) -> Array:
        ctx.saved = *x.shape[:2], *self.kernel_sizes, *(s.steps for s in self._slides(x.shape))
        windows = ctx.xp.zeros(ctx.saved, x.dtype)
        for cell, pixels in self._cells(x.shape):
            windows[cell] = x[pixels]
        return windows.reshape(self.infer(Spec(x.shape, x.dtype)).shape)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        windows, dx = dy.reshape(ctx.saved), ctx.xp.zeros(x.shape, x.dtype)
        for cell, pixels in self._cells(x.shape):
            dx[pixels] += windows[cell]
        return dx
