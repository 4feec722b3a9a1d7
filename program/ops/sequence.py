"""Ops on batches of sequences."""

from collections.abc import Sequence
from operator import attrgetter
from typing import ClassVar

import numpy as np

from feedline.program.ops.base import (
    Array,
    Context,
    Op,
    Spec,
    Table,
    agree,
    require_floats,
    require_integers,
)
from feedline.program.ops.math import as_matrix, same_dtype
from feedline.program.ops.spans import Offsets, Spans, column, offsets_of, require_lod, take_or


class SequencePool(Op, type="sequence_pool", outputs="Out MaxIndex"):
    """One row for each sequence, which is `pad_value` for an empty one."""

    pooltype: str = "AVERAGE"
    pad_value: float = 0.0
    is_test: bool = False
    SUMS: ClassVar[tuple[str, ...]] = "SUM", "AVERAGE", "SQRT"

    def infer(self, x: Spec) -> tuple[Spec, Spec]:
        require_floats(x)
        require_lod(x)
        if self.pooltype not in (*self.SUMS, "MAX", "FIRST", "LAST"):
            raise ValueError(
                f"pool_type is average, sum, sqrt, max, first or last, not {self.pooltype.lower()}"
            )
        shape = (-1, *x.shape[1:])
        return Spec(shape, x.dtype, x.lod_level - 1), Spec(shape, np.dtype("int32"))

    def compute(self, ctx: Context, x: Array) -> Array:
        ctx.saved = parts = Spans(ctx, ctx.lods[0], x.shape[0])
        ctx.out_lod = ctx.lods[0][:-1]
        if self.pooltype in self.SUMS:
            y = self._weighted(parts, parts.sum(x))
        elif self.pooltype == "MAX":
            y = parts.max(x)
        else:
            return take_or(ctx.xp, x, parts.table((parts.count,), self._ends), self.pad_value)
        if self.pooltype != "MAX" and not self.pad_value:
            return y
        return ctx.xp.where(column(parts.lengths > 0, y), y, self.pad_value)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        parts: Spans = ctx.saved
        if self.pooltype in self.SUMS:
            return parts.spread(self._weighted(parts, dy))
        rows = ctx.xp.arange(parts.rows, dtype=np.int32)
        if self.pooltype == "MAX":  # of equal maxima, the first gets the gradient
            earliness = column(parts.rows - rows, x)
            first = parts.max((x == parts.spread(y)) * earliness, initial=0)
            return parts.spread(dy) * (parts.spread(first) == earliness)
        chosen = parts.spread(parts.table((parts.count,), self._ends)) == rows
        return ctx.xp.where(column(chosen, x), parts.spread(dy), 0)

    def _weighted(self, parts: Spans, y: Array) -> Array:
        if self.pooltype == "SUM":
            return y
        lengths = parts.xp.maximum(parts.lengths, 1).astype(y.dtype)
        return y / column(parts.xp.sqrt(lengths) if self.pooltype == "SQRT" else lengths, y)

    def _ends(self, offsets: Offsets) -> Table:
        rows = offsets.ends - 1 if self.pooltype == "LAST" else offsets.starts
        return np.where(offsets.lengths, rows, -1)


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

    def _neighbours(self, offsets: Offsets, direction: int) -> Table:
        shifts = direction * (self.contextStart + np.arange(self.contextLength))
        steps = offsets.steps[:, None] + shifts
        inside = (steps >= 0) & (steps < offsets.lengths[offsets.owners, None])
        return np.where(inside, np.arange(offsets.rows)[:, None] + shifts, -1)

    def _windows(self, parts: Spans, x: Array, direction: int) -> Array:
        rows = parts.table((parts.rows * self.contextLength,), self._neighbours, direction)
        return take_or(parts.xp, x, rows).reshape(parts.rows, self.contextLength * x.shape[1])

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


class SequenceSoftmax(Op, type="sequence_softmax"):
    def infer(self, x: Spec) -> Spec:
        require_floats(x)
        if x.shape[1:] not in ((), (1,)):
            raise ValueError(f"the input must have shape [N] or [N, 1], not {list(x.shape)}")
        return x

    def compute(self, ctx: Context, x: Array) -> Array:
        ctx.saved = parts = Spans(ctx, ctx.lods[0], x.shape[0])
        e = ctx.xp.exp(x - parts.spread(parts.max(x)))
        return e / parts.spread(parts.sum(e))

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return y * (dy - ctx.saved.spread(ctx.saved.sum(dy * y)))


class SequenceReverse(Op, type="sequence_reverse", outputs="Y"):
    keeps_values: ClassVar[bool] = True

    def compute(self, ctx: Context, x: Array) -> Array:
        parts = Spans(ctx, ctx.lods[0], x.shape[0])
        return x.take(parts.table((parts.rows,), _mirrored), 0)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return self.compute(ctx, dy)


def _mirrored(offsets: Offsets) -> Table:
    return offsets.ends[offsets.owners] - 1 - offsets.steps


class SequenceExpandAs(Op, type="sequence_expand_as", inputs="X Y"):
    """Repeats row i of X along sequence i of Y."""

    def infer(self, x: Spec, y: Spec) -> Spec:
        require_lod(y)
        return Spec((y.shape[0], *x.shape[1:]), x.dtype, 1)

    def compute(self, ctx: Context, x: Array, y: Array) -> Array:
        ctx.saved = parts = Spans(ctx, ctx.lods[1], y.shape[0])
        if parts.count != x.shape[0]:
            raise ValueError(f"x has {x.shape[0]} rows for the {parts.count} sequences of y")
        ctx.out_lod = ctx.lods[1][-1:]
        return parts.spread(x)

    def grad(self, ctx: Context, dout: Array, out: Array, x: Array, y: Array) -> Array:
        return ctx.saved.sum(dout)

    def grad_slots(self) -> Sequence[int]:
        return (0,)


class SequencePad(Op, type="sequence_pad", inputs="X PadValue", outputs="Out Length"):
    padded_length: int = -1

    def infer(self, x: Spec, value: Spec) -> tuple[Spec, Spec]:
        require_lod(x)
        same_dtype(x, value)
        if value.shape != (1,) and not agree(value.shape, x.shape[1:]):
            raise ValueError(f"pad_value must be one value or one step, not {list(value.shape)}")
        return Spec((-1, self.padded_length, *x.shape[1:]), x.dtype), Spec((-1,), np.dtype("int64"))

    def compute(self, ctx: Context, x: Array, value: Array) -> Array:
        ctx.saved = parts = Spans(ctx, ctx.lods[0], x.shape[0])
        if (width := self.padded_length) == -1:
            width = parts.derive(attrgetter("longest"))
        else:
            parts.derive(self._check_fit)
        return padded(parts, x, width, value), parts.lengths

    def _check_fit(self, offsets: Offsets) -> None:
        if offsets.longest > self.padded_length:
            raise ValueError(
                f"maxlen is {self.padded_length}, but sequence {offsets.lengths.argmax()} has "
                f"{offsets.longest} steps"
            )

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, value: Array) -> Array:
        return unpadded(ctx.saved, dy)

    def grad_slots(self) -> Sequence[int]:
        return (0,)


def padded(parts: Spans, x: Array, width: int, fill: Array = 0) -> Array:
    """Sequences as [sequence, step, ...]."""
    rows = take_or(parts.xp, x, parts.table((parts.count * width,), Offsets.grid, width), fill)
    return rows.reshape(parts.count, width, *x.shape[1:])


def unpadded(parts: Spans, grid: Array) -> Array:
    rows = grid.reshape(grid.shape[0] * grid.shape[1], *grid.shape[2:])
    return rows.take(parts.table((parts.rows,), Offsets.cells, grid.shape[1]), 0)


class SequenceUnpad(Op, type="sequence_unpad", inputs="X Length"):
    def infer(self, x: Spec, length: Spec) -> Spec:
        require_integers(length, "lengths")
        if len(x.shape) < 2 or not agree(length.shape, x.shape[:1]):
            raise ValueError(
                f"needs a batch of shape [N, steps, ...] and lengths of shape [N], not "
                f"{list(x.shape)} and {list(length.shape)}"
            )
        return Spec((-1, *(x.shape[2:] or (1,))), x.dtype, 1)

    def compute(self, ctx: Context, x: Array, length: Array) -> Array:
        offsets, rows = ctx.machine.derive(_unpadded_offsets, ctx.table(length), x.shape[1])
        ctx.out_lod = lod = (offsets,)
        ctx.saved = parts = Spans(ctx, lod, rows)
        return unpadded(parts, x).reshape(rows, *(x.shape[2:] or (1,)))

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, length: Array) -> Array:
        return padded(ctx.saved, dy, x.shape[1]).reshape(x.shape)


def _unpadded_offsets(lengths: Table, width: int) -> tuple[Table, int]:
    if (wrong := lengths[(lengths < 0) | (lengths > width)]).size:
        raise ValueError(f"a length is {wrong[0]}, but sequences are padded to {width}")
    return offsets_of(lengths.ravel()), int(lengths.sum())
