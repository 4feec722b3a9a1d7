"""Ops over a window that slides along each sequence, or across an image."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.program.ops.base import (
    Array,
    Context,
    Op,
    Spec,
    Table,
    agree,
    product,
    require_floats,
    require_integers,
)
from feedline.program.ops.math import as_matrix, same_dtype
from feedline.program.ops.spans import (
    Offsets,
    Spans,
    offsets_of,
    take_or,
)
from feedline.program.ops.sparse import sum_rows


def _room(offsets: Offsets) -> Table:
    """For each row, how many rows of its sequence come before it, and how many after."""
    return np.stack([offsets.steps, offsets.lengths.repeat(offsets.lengths) - 1 - offsets.steps], 1)


def _windows(
    parts: Spans, x: Array, start: int, size: int, direction: int = 1, fill: int = 0
) -> Array:
    """[row, place in the window, ...], with `fill` beyond the row's sequence."""
    xp, room = parts.xp, parts.table((parts.rows, 2), _room)
    shifts = parts.machine.constant(direction * (start + np.arange(size)))
    inside = (-shifts <= room[:, :1]) & (shifts <= room[:, 1:])
    rows = xp.where(inside, xp.arange(parts.rows)[:, None] + shifts, -1).reshape(parts.rows * size)
    return take_or(xp, x, rows, fill).reshape(parts.rows, size, *x.shape[1:])


class SequenceConv(Op, type="sequence_conv", inputs="X Filter"):
    """Each row's window of neighbours, with zeros beyond its sequence, times the filter."""

    contextLength: int = 3
    contextStart: int = 0
    contextStride: int = 1

    def infer(self, x: Spec, weight: Spec) -> Spec:
        same_dtype(x, weight)
        if self.contextStride != 1:
            raise ValueError(f"filter_stride must be 1, as in Paddle, not {self.contextStride}")
        if len(x.shape) != 2 or x.shape[1] * self.contextLength != weight.shape[0]:
            raise ValueError(f"input {list(x.shape)} does not fit filter {list(weight.shape)}")
        return x.like((x.shape[0], weight.shape[1]))

    def _windows(self, parts: Spans, x: Array, direction: int) -> Array:
        rows = _windows(parts, x, self.contextStart, self.contextLength, direction)
        return rows.reshape(parts.rows, self.contextLength * x.shape[1])

    def compute(self, ctx: Context, x: Array, weight: Array) -> Array:
        parts = Spans(ctx, ctx.lods[0], x.shape[0])
        windows = self._windows(parts, x, 1)
        ctx.saved = parts, windows
        return windows @ weight

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, weight: Array) -> Array:
        parts, windows = ctx.saved
        dx = None
        if ctx.needs[0]:  # a convolution of dy, over the rows whose windows hold this one
            back = weight.reshape(self.contextLength, x.shape[1], -1).transpose((0, 2, 1))
            dx = self._windows(parts, dy, -1) @ as_matrix(back, 2)
        return dx, windows.T @ dy if ctx.needs[1] else None


class RowConv(Op, type="row_conv", inputs="X Filter"):
    """Each feature's weighted sum over this step and the next few. X may be [N, steps, width]."""

    def infer(self, x: Spec, weight: Spec) -> Spec:
        same_dtype(x, weight)
        if len(x.shape) not in (2, 3) or not agree(x.shape[-1:], weight.shape[1:]):
            raise ValueError(f"input {list(x.shape)} does not fit filter {list(weight.shape)}")
        return x

    def compute(self, ctx: Context, x: Array, weight: Array) -> Array:
        ctx.saved = (
            Spans.even(ctx, *x.shape[:2]) if x.ndim == 3 else Spans(ctx, ctx.lods[0], x.shape[0])
        )
        return (self._windows(ctx, x, weight, 1) * weight).sum(1).reshape(x.shape)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, weight: Array) -> Array:
        back = self._windows(ctx, dy, weight, -1)
        rows = x.reshape(ctx.saved.rows, 1, x.shape[-1])
        return (back * weight).sum(1).reshape(x.shape), (back * rows).sum(0)

    def _windows(self, ctx: Context, x: Array, weight: Array, direction: int) -> Array:
        rows = x.reshape(ctx.saved.rows, x.shape[-1])
        return _windows(ctx.saved, rows, 0, weight.shape[0], direction)


class SequenceEnumerate(Op, type="sequence_enumerate"):
    """For each id, the n-gram that starts at it."""

    win_size: int = 2
    pad_value: int = 0

    def infer(self, x: Spec) -> Spec:
        require_integers(x, "ids")
        if self.win_size < 1 or x.shape[1:] not in ((), (1,)):
            raise ValueError(
                f"needs ids of shape [N, 1] and a win_size from 1, not {list(x.shape)} and "
                f"{self.win_size}"
            )
        return x.like((x.shape[0], self.win_size))

    def compute(self, ctx: Context, x: Array) -> Array:
        parts = Spans(ctx, ctx.lods[0], x.shape[0])
        return _windows(parts, x.reshape(parts.rows), 0, self.win_size, fill=self.pad_value)


class ImageToSequence(Op, type="im2sequence", inputs="X Y?"):
    """Each image's patches, row by row. Y holds heights and widths, before `out_stride`."""

    kernels: Sequence[int] = (1, 1)
    strides: Sequence[int] = (1, 1)
    paddings: Sequence[int] = (0, 0, 0, 0)  # top, left, bottom, right
    out_stride: Sequence[int] = (1, 1)

    def infer(self, x: Spec, sizes: Spec | None) -> Spec:
        require_floats(x)
        pairs = self.kernels, self.strides, self.out_stride
        if len(x.shape) != 4:
            raise ValueError(f"the input must be [N, channels, height, width], not {list(x.shape)}")
        if any(len(pair) != 2 or min(pair) < 1 for pair in pairs):
            raise ValueError(f"filter_size, stride and out_stride take two sizes from 1: {pairs}")
        if len(self.paddings) != 4 or min(self.paddings) < 0:
            raise ValueError(f"padding takes up to four sizes from 0, not {self.paddings}")
        return Spec((-1, product([x.shape[1], *self.kernels])), x.dtype, 1)

    def _steps(self, axis: int, size: Any) -> Any:
        room = size + sum(self.paddings[axis::2]) - self.kernels[axis]
        return room // self.strides[axis] + 1

    def _frame(self, ctx: Context, x: Array) -> tuple[Array, list[Array]]:
        """Views of zeros for the padded images: the images, and what each window cell sees."""
        (n, channels, height, width), (top, left, bottom, right) = x.shape, self.paddings
        frame = ctx.xp.zeros((n, channels, top + height + bottom, left + width + right), x.dtype)
        rows, columns = (
            [slice(at, at + (self._steps(axis, size) - 1) * step + 1, step) for at in range(window)]
            for axis, size, window, step in zip(
                (0, 1), (height, width), self.kernels, self.strides, strict=True
            )
        )
        seen = [frame[..., row, column] for row in rows for column in columns]
        return frame[..., top : top + height, left : left + width], seen

    def compute(self, ctx: Context, x: Array, sizes: Array) -> Array:
        n, down, across = x.shape[0], self._steps(0, x.shape[2]), self._steps(1, x.shape[3])
        if down < 1 or across < 1:
            raise ValueError(f"filter_size {list(self.kernels)} exceeds the image {list(x.shape)}")
        interior, seen = self._frame(ctx, x)
        interior[...] = x
        patches = ctx.xp.stack([cell.transpose(0, 2, 3, 1) for cell in seen], -1)
        patches = patches.reshape(n * down * across, x.shape[1] * len(seen))
        if sizes is None or n == 1:  # Paddle takes a lone image whole
            ctx.out_lod = (Spans.even(ctx, n, down * across).offsets,)
            return patches
        offsets, kept = ctx.machine.derive(self._inside, ctx.table(sizes), n, down, across)
        ctx.out_lod, ctx.saved = (offsets,), ctx.machine.constant(kept)
        return patches.take(ctx.saved, 0)

    def _inside(self, sizes: Table, n: int, down: int, across: int) -> tuple[Table, Table]:
        shrunk = -(-sizes.astype(np.int64).reshape(n, 2) // self.out_stride)
        rows, columns = (self._steps(axis, shrunk[:, axis]) for axis in (0, 1))
        if (wrong := (rows < 1) | (rows > down) | (columns < 1) | (columns > across)).any():
            at = wrong.argmax()
            raise ValueError(f"sample {at} has size {shrunk[at].tolist()}, which does not fit")
        inside = (np.arange(down)[:, None] < rows[:, None, None]) & (
            np.arange(across) < columns[:, None, None]
        )
        return offsets_of(rows * columns), np.flatnonzero(inside)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, sizes: Array) -> Array:
        interior, seen = self._frame(ctx, x)
        n, channels, down, across = seen[0].shape
        if ctx.saved is not None:
            dy = sum_rows(ctx.xp, n * down * across, ctx.saved, dy)
        cells = dy.reshape(n, down, across, channels, len(seen)).transpose(4, 0, 3, 1, 2)
        for at, cell in enumerate(seen):
            cell += cells[at]
        return interior

    def grad_slots(self) -> Sequence[int]:
        return (0,)
