"""Convolution as matrix products, in two ways, for devices with no kernels of their own for it.

Both keep the batch as the innermost axis in memory, so that gathering windows copies long runs.
What they take and return are NCHW views of such memory.
"""

from collections import defaultdict
from typing import Any, NamedTuple

from feedline.program.ops.base import Array, Shape
from feedline.program.ops.image.windows import Slide, taps
from feedline.program.ops.machine import Machine

# A product with fewer columns than this spends too much of its time packing the filters.
_MIN_BAND_WIDTH = 256


class Lowering:
    """One product per convolution: every window is copied out as a column (im2col)."""

    def __init__(self, xp: Any, rows: Slide, columns: Slide, groups: int) -> None:
        self.xp, self.rows, self.columns, self.groups = xp, rows, columns, groups

    def gather(self, x: Array) -> Array:
        """The windows of `x`, in the form that `forward` and `filter_grad` take."""
        (n, c, h, w), rows, columns = x.shape, self.rows, self.columns
        if (rows.padded, columns.padded) == (h, w):
            image = self.xp.ascontiguousarray(x.transpose(1, 2, 3, 0))
        else:
            image = self.xp.zeros((c, rows.padded, columns.padded, n), x.dtype)
            image[:, rows.interior, columns.interior] = x.transpose(1, 2, 3, 0)
        plane, down, across, item = _dense_strides(image)
        windows = self.xp.lib.stride_tricks.as_strided(
            image,
            (c, rows.window, columns.window, rows.steps, columns.steps, n),
            (
                plane,
                down * rows.dilation,
                across * columns.dilation,
                down * rows.stride,
                across * columns.stride,
                item,
            ),
        )
        return self._grouped(self.xp.ascontiguousarray(windows), rows.steps * columns.steps * n)

    def forward(self, windows: Array, w: Array) -> Array:
        y = self._filters(w) @ windows
        return y.reshape(len(w), self.rows.steps, self.columns.steps, -1).transpose(3, 0, 1, 2)

    def filter_grad(self, dy: Array, windows: Array, shape: Shape) -> Array:
        return (self._outputs(dy) @ windows.swapaxes(-1, -2)).reshape(shape)

    def input_grad(self, dy: Array, w: Array) -> Array:
        rows, columns, n, c = self.rows, self.columns, dy.shape[0], w.shape[1] * self.groups
        shares = self._filters(w).swapaxes(-1, -2) @ self._outputs(dy)
        shares = shares.reshape(c, -1, rows.steps, columns.steps, n).transpose(1, 4, 0, 2, 3)
        if len(shares) == 1 and (rows.steps, columns.steps) == (rows.padded, columns.padded):
            dx = shares[0]
        else:
            dx = self.xp.zeros((c, rows.padded, columns.padded, n), dy.dtype).transpose(3, 0, 1, 2)
            for cell, seen in enumerate(taps(rows, columns)):
                dx[seen] += shares[cell]
        return dx[..., rows.interior, columns.interior]

    def _filters(self, w: Array) -> Array:
        return self._grouped(w, w.size // len(w))

    def _outputs(self, dy: Array) -> Array:
        return self._grouped(
            self.xp.ascontiguousarray(dy.transpose(1, 2, 3, 0)), dy.size // dy.shape[1]
        )

    def _grouped(self, a: Array, width: int) -> Array:
        return a.reshape(-1, width) if self.groups == 1 else a.reshape(self.groups, -1, width)


class BandLowering(Lowering):
    """One product per image row, in (H, C, W, N) memory. For the CPU, which copying holds back.

    Only the window's columns are copied out. The rows that a window spans are then adjacent, so
    they already form a matrix, and a k x k filter copies the image k times rather than k * k.
    """

    def gather(self, x: Array) -> Array:
        (n, c, _, _), rows, columns = x.shape, self.rows, self.columns
        image = x.transpose(2, 1, 3, 0)
        if rows.window == 1 and rows.padded == rows.size:  # leave out the rows that are skipped
            image = image[rows.tap(0)]
            rows = rows._replace(size=rows.steps, stride=1)
        if n > 1 and image.strides[3] != image.itemsize:
            image = self.xp.ascontiguousarray(image)
        if columns.window == 1 and (rows.padded, columns.padded) == (rows.size, columns.size):
            strips = self.xp.ascontiguousarray(image[:, None, :, columns.tap(0)])
        else:
            strips = self.xp.empty((rows.padded, columns.window, c, columns.steps, n), x.dtype)
            strips[: rows.before] = strips[rows.interior.stop :] = 0
            for j in range(columns.window):
                strip, (steps, seen) = strips[rows.interior, j], columns.overlap(j)
                strip[:, :, : steps.start] = strip[:, :, steps.stop :] = 0
                strip[:, :, steps] = image[:, :, seen]
        strips = strips.reshape(rows.padded, columns.window * c, columns.steps * n)
        return self._bands(strips, rows.steps, rows.window, rows.stride)

    def forward(self, windows: Array, w: Array) -> Array:
        y = w.transpose(0, 2, 3, 1).reshape(len(w), -1) @ windows
        return y.reshape(self.rows.steps, len(w), self.columns.steps, -1).transpose(3, 1, 0, 2)

    def filter_grad(self, dy: Array, windows: Array, shape: Shape) -> Array:
        dw = (self._outputs(dy) @ windows.swapaxes(1, 2)).sum(0)
        return dw.reshape(shape[0], *shape[2:], shape[1]).transpose(0, 3, 1, 2).copy()

    def input_grad(self, dy: Array, w: Array) -> Array:
        """The same idea backwards: the output rows that saw an input row form a matrix too."""
        xp, rows, columns, (n, c) = self.xp, self.rows, self.columns, (dy.shape[0], w.shape[1])
        outputs = self._outputs(dy)
        filters = xp.ascontiguousarray(w.transpose(3, 1, 2, 0)[:, :, ::-1])
        strips = xp.empty((rows.size, columns.window * c, columns.steps * n), dy.dtype)
        for (cell, count), group in _rows_by_cells(rows).items():
            (first_row, first_step), (last_row, _) = group[0], group[-1]
            target = strips[first_row : last_row + 1 : rows.stride]
            if count == 0:
                target[...] = 0
                continue
            used = filters[:, :, rows.window - 1 - cell :: rows.stride][:, :, :count]
            bands = self._bands(outputs[first_step:], len(group), count, 1)
            xp.matmul(used.reshape(columns.window * c, -1), bands, out=target)
        shares = strips.reshape(rows.size, columns.window, c, columns.steps, n)
        return self._add_columns(shares).transpose(3, 1, 0, 2)

    def _add_columns(self, shares: Array) -> Array:
        """Sum the strips, each shifted to where its column of the window was."""
        (h, _, c, _, n), columns = shares.shape, self.columns
        dx = self.xp.empty((h, c, columns.size, n), shares.dtype)
        if columns.stride > 1:
            dx[...] = 0
        for j in range(columns.window):
            steps, seen = columns.overlap(j)
            if j == 0 and columns.stride == 1:
                dx[:, :, : seen.start] = dx[:, :, seen.stop :] = 0
            if j == 0 or (j < columns.stride and columns.dilation == 1):  # not yet written to
                dx[:, :, seen] = shares[:, j, :, steps]
            else:
                dx[:, :, seen] += shares[:, j, :, steps]
        return dx

    def _outputs(self, dy: Array) -> Array:
        rows = self.xp.ascontiguousarray(dy.transpose(2, 1, 3, 0))
        return rows.reshape(*rows.shape[:2], -1)

    def _bands(self, strips: Array, count: int, height: int, step: int) -> Array:
        """`count` overlapping matrices of `height` strips each, as a view."""
        _, depth, width = strips.shape
        strip, line, item = _dense_strides(strips)
        return self.xp.lib.stride_tricks.as_strided(
            strips, (count, height * depth, width), (step * strip, line, item)
        )


class Convolving(NamedTuple):
    """One of a convolution's three products, which `role` names."""

    rows: Slide
    columns: Slide
    groups: int
    role: str = "forward"  # of (x, w); "input_grad" of (dy, w); "filter_grad" of (dy, x)

    def shape(self, first: Array, second: Array) -> Shape:
        rows, columns = self.rows, self.columns
        if self.role == "forward":
            return first.shape[0], second.shape[0], rows.steps, columns.steps
        if self.role == "input_grad":
            return first.shape[0], second.shape[1] * self.groups, rows.size, columns.size
        return first.shape[1], second.shape[1] // self.groups, rows.window, columns.window

    def expand(self, machine: Machine, *arrays: Array) -> Array:
        """The windows are gathered again for the gradient: kept, they would dwarf all else."""
        (first, second), rows, columns = arrays, self.rows, self.columns
        banded = machine.on_host and self.groups == rows.dilation == 1
        banded = banded and columns.steps * first.shape[0] >= _MIN_BAND_WIDTH
        products = (BandLowering if banded else Lowering)(machine.xp, rows, columns, self.groups)
        if self.role == "forward":
            return products.forward(products.gather(first), second)
        if self.role == "input_grad":
            return products.input_grad(first, second)
        return products.filter_grad(first, products.gather(second), self.shape(first, second))


def _dense_strides(a: Array) -> list[int]:
    """A contiguous array's strides. Its own are arbitrary along axes of size one."""
    strides = [a.itemsize]
    for size in a.shape[:0:-1]:
        strides.insert(0, strides[0] * size)
    return strides


def _rows_by_cells(rows: Slide) -> dict[tuple[int, int], list[tuple[int, int]]]:
    """Input rows, grouped by which cells of the window see them: the lowest, and how many.

    Each row comes with the first step that sees it. Within a group, rows are a stride apart.
    """
    groups = defaultdict(list)
    for row in range(rows.size):
        at = row + rows.before
        first = max(-((rows.window - 1 - at) // rows.stride), 0)
        count = max(min(at // rows.stride + 1, rows.steps) - first, 0)
        cell = at - first * rows.stride if count else at % rows.stride
        groups[cell, count].append((row, first))
    return groups
