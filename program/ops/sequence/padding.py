"""Between sequences that lie end to end, and sequences padded to one length."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from feedline.program.ops.base import (
    Array,
    Context,
    LoD,
    Op,
    Spec,
    Table,
    agree,
    require_integers,
)
from feedline.program.ops.math import same_dtype
from feedline.program.ops.spans import (
    Offsets,
    Spans,
    offsets_of,
    require_lod,
    take_or,
)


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
        parts, rows = as_sequences(ctx, x, (), length)
        ctx.out_lod, ctx.saved = (parts.offsets,), parts
        return rows.reshape(parts.rows, *(x.shape[2:] or (1,)))

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, length: Array) -> Array:
        return padded(ctx.saved, dy, x.shape[1]).reshape(x.shape)


def as_sequences(ctx: Context, x: Array, lod: LoD, lengths: Array | None) -> tuple[Spans, Array]:
    """The sequences and rows of a batch that has a LoD, or else is padded and has `lengths`."""
    if lengths is None:
        return Spans(ctx, lod, x.shape[0]), x
    offsets, rows = ctx.machine.derive(_unpadded_offsets, ctx.table(lengths), *x.shape[:2])
    parts = Spans(ctx, (offsets,), rows)
    return parts, unpadded(parts, x)


def _unpadded_offsets(lengths: Table, count: int, width: int) -> tuple[Table, int]:
    lengths = lengths.ravel()
    if len(lengths) != count:
        raise ValueError(f"got {len(lengths)} lengths for {count} sequences")
    if (wrong := (lengths < 0) | (lengths > width)).any():
        at = wrong.argmax()
        raise ValueError(
            f"sample {at} has length {lengths[at]}, but sequences are padded to {width}"
        )
    return offsets_of(lengths), int(lengths.sum())
