"""Max and average pooling, as loops over the cells of the window."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from feedline.program.ops.base import Array, Context, Spec
from feedline.program.ops.image.windows import Slide, WindowOp, taps


class Pool2d(WindowOp, type="pool2d"):
    pooling_type: str = "max"
    ksize: Sequence[int] = (1, 1)
    global_pooling: bool = False
    ceil_mode: bool = False
    exclusive: bool = True  # whether an average leaves the padding out of its count

    def infer(self, x: Spec) -> Spec:
        n, channels, *image = self.nchw_shape(x.shape)
        rows, columns = self._slides(image)
        return x.like(self.declared_shape(n, channels, rows.steps, columns.steps))

    def compute(self, ctx: Context, x: Array) -> Array:
        x, takes_max = self.nchw(x), self.pooling_type == "max"
        slides = self._slides(x.shape[2:])
        if _is_global(*slides):
            return self.declared((x.max if takes_max else x.mean)((2, 3), keepdims=True))
        ctx.saved = image = _padded(ctx, x, *slides, _lowest(x) if takes_max else 0)
        y = reduce(ctx.xp.maximum if takes_max else ctx.xp.add, (image[t] for t in taps(*slides)))
        return self.declared(y if takes_max else y * self._weight(ctx, *slides, x))

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        xp, dy, y, x = ctx.xp, self.nchw(dy), self.nchw(y), self.nchw(x)
        rows, columns = self._slides(x.shape[2:])
        if _is_global(rows, columns):
            return self.declared(self._global_grad(ctx, dy, x))
        image, (*cells, last) = ctx.saved, taps(rows, columns)
        tiled = all(s.window == s.stride and s.span == s.padded for s in (rows, columns))
        dx = xp.empty_like(image) if tiled else xp.zeros_like(image)

        def send(cell: object, share: Array) -> None:
            if tiled:
                dx[cell] = share
            else:
                dx[cell] += share

        rest = xp.empty_like(y)  # in y's memory order, which dy may lack
        if self.pooling_type == "max":
            rest[...] = dy
            for cell in cells:  # of equal maxima, the first gets the whole gradient
                share = rest * (image[cell] == y)
                send(cell, share)
                rest -= share
        else:
            xp.multiply(dy, self._weight(ctx, rows, columns, x), out=rest)
            for cell in cells:
                send(cell, rest)
        send(last, rest)
        return self.declared(dx[..., rows.interior, columns.interior])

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


def _lowest(x: Array) -> float:
    """What Paddle gives for a window that sees only padding, as `ceil_mode` can make."""
    return float(np.finfo(np.float16 if x.dtype == np.float16 else np.float32).min)


def _padded(ctx: Context, x: Array, rows: Slide, columns: Slide, value: float) -> Array:
    if (rows.padded, columns.padded) == x.shape[2:]:
        return x
    image = ctx.xp.empty_like(x, shape=(*x.shape[:2], rows.padded, columns.padded))
    image[...] = value
    image[..., rows.interior, columns.interior] = x
    return image


def _cells_on_image(slide: Slide) -> Array:
    starts = np.arange(slide.steps) * slide.stride - slide.before
    return np.minimum(starts + slide.window, slide.size) - np.maximum(starts, 0)
