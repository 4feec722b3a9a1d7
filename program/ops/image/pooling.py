"""Pooling as loops over the cells of the window, for devices with no kernels of their own."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from feedline.program.ops.base import Array, Shape
from feedline.program.ops.image.windows import Slide, taps
from feedline.program.ops.machine import Machine


class Pooling(NamedTuple):
    """The maximum or the sum of each window, or the gradient of that."""

    rows: Slide
    columns: Slide
    takes_max: bool
    role: str = "forward"  # of x; "input_grad" of (dy, y, x) for maxima, and of dy for sums

    def shape(self, first: Array, *_: Array) -> Shape:
        sides = (s.steps if self.role == "forward" else s.size for s in (self.rows, self.columns))
        return (*first.shape[:2], *sides)

    def expand(self, machine: Machine, *arrays: Array) -> Array:
        if self.role != "forward":
            return self._grad(machine.xp, *arrays)
        image, combine = self._padded(machine.xp, *arrays), "maximum" if self.takes_max else "add"
        return reduce(
            getattr(machine.xp, combine), (image[t] for t in taps(self.rows, self.columns))
        )

    def _grad(self, xp: Any, dy: Array, y: Array = None, x: Array = None) -> Array:
        rows, columns = self.rows, self.columns
        *cells, last = taps(rows, columns)
        tiled = all(s.window == s.stride and s.span == s.padded for s in (rows, columns))
        shape, rest = (*dy.shape[:2], rows.padded, columns.padded), dy
        if self.takes_max:
            image, rest = self._padded(xp, x), xp.empty_like(y)  # an order that dy may lack
            rest[...] = dy
        dx = (xp.empty_like if tiled else xp.zeros_like)(rest, shape=shape)
        for cell in (*cells, last):
            share = rest
            if self.takes_max and cell is not last:  # the first of equal maxima gets it all
                share = rest * (image[cell] == y)
                rest -= share
            if tiled:
                dx[cell] = share
            else:
                dx[cell] += share
        return dx[..., rows.interior, columns.interior]

    def _padded(self, xp: Any, x: Array) -> Array:
        rows, columns = self.rows, self.columns
        if (rows.padded, columns.padded) == x.shape[2:]:
            return x
        image = xp.empty_like(x, shape=(*x.shape[:2], rows.padded, columns.padded))
        image[...] = lowest(x.dtype) if self.takes_max else 0
        image[..., rows.interior, columns.interior] = x
        return image


def lowest(dtype: Any) -> float:
    """What Paddle gives for a window that sees only padding, as `ceil_mode` can make."""
    return float(np.finfo(np.float16 if dtype == np.float16 else np.float32).min)
