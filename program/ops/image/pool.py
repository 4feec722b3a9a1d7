"""Max and average pooling."""

from collections.abc import Sequence

import numpy as np

from feedline.program.ops.base import Array, Context, Spec
from feedline.program.ops.image.adaptive import adaptive_average, adaptive_average_grad
from feedline.program.ops.image.pooling import Pooling
from feedline.program.ops.image.windows import Slide, WindowOp


class Pool2d(WindowOp, type="pool2d"):
    pooling_type: str = "max"
    ksize: Sequence[int] = (1, 1)
    global_pooling: bool = False
    ceil_mode: bool = False
    exclusive: bool = True  # whether an average leaves the padding out of its count
    adaptive: bool = False  # whether `ksize` is the size of the result

    def infer(self, x: Spec) -> Spec:
        n, channels, *image = self.nchw_shape(x.shape)
        if self.adaptive:
            if self.pooling_type != "avg":
                raise ValueError("adaptive max pooling is the op max_pool2d_with_index")
            return x.like(self.declared_shape(n, channels, *self.ksize))
        rows, columns = self._slides(image)
        return x.like(self.declared_shape(n, channels, rows.steps, columns.steps))

    def compute(self, ctx: Context, x: Array) -> Array:
        x, takes_max = self.nchw(x), self.pooling_type == "max"
        if self.adaptive:
            return self.declared(adaptive_average(ctx, x, self.ksize))
        slides = self._slides(x.shape[2:])
        if _is_global(*slides):
            return self.declared((x.max if takes_max else x.mean)((2, 3), keepdims=True))
        y = ctx.machine.windowed(Pooling(*slides, takes_max), x)
        return self.declared(y if takes_max else y * self._weight(ctx, *slides, x))

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        dy, y, x = self.nchw(dy), self.nchw(y), self.nchw(x)
        if self.adaptive:
            return self.declared(adaptive_average_grad(ctx, dy, x))
        slides = self._slides(x.shape[2:])
        if _is_global(*slides):
            return self.declared(self._global_grad(ctx, dy, x))
        work = Pooling(*slides, self.pooling_type == "max", "input_grad")
        if work.takes_max:
            return self.declared(ctx.machine.windowed(work, dy, y, x))
        share = ctx.xp.empty_like(y)  # in y's memory order, which dy may lack
        ctx.xp.multiply(dy, self._weight(ctx, *slides, x), out=share)
        return self.declared(ctx.machine.windowed(work, share))

    def _global_grad(self, ctx: Context, dy: Array, x: Array) -> Array:
        n, c, h, w = x.shape
        if self.pooling_type != "max":
            dx = ctx.xp.empty_like(x)
            dx[...] = dy / (h * w)
            return dx
        winners = x.reshape(n, c, h * w).argmax(2).reshape(n, c, 1, 1)
        return dy * (winners == ctx.machine.constant(np.arange(h * w).reshape(h, w)))

    def _slides(self, image: Sequence[int]) -> tuple[Slide, Slide]:
        rows, columns = (
            Slide(size, size, 1, 1, 0, 1)
            if self.global_pooling
            else self.slide(axis, size, self.ksize[axis], ceil=self.ceil_mode)
            for axis, size in enumerate(image)
        )
        return rows, columns

    def _weight(self, ctx: Context, rows: Slide, columns: Slide, x: Array) -> Array:
        """One over the number of cells in each window."""
        if not self.exclusive or (rows.padded, columns.padded) == x.shape[2:]:
            return 1 / (rows.window * columns.window)
        counts = np.outer(_cells_on_image(rows), _cells_on_image(columns))
        return ctx.machine.constant((1 / counts).astype(x.dtype))


def _is_global(*slides: Slide) -> bool:
    return all(s.steps == 1 and s.window == s.size and not s.before for s in slides)


def _cells_on_image(slide: Slide) -> Array:
    starts = np.arange(slide.steps) * slide.stride - slide.before
    return np.minimum(starts + slide.window, slide.size) - np.maximum(starts, 0)
