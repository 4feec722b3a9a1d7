"""Ops that repeat, join, cut or reorder the rows of sequences."""

from collections.abc import Sequence
from operator import attrgetter
from typing import ClassVar

import numpy as np

from feedline.program.ops.base import (
    Array,
    Context,
    IndexRange,
    Op,
    Spec,
    Table,
    agree,
    product,
    require_integers,
)
from feedline.program.ops.math import same_dtype
from feedline.program.ops.shapes import pieces
from feedline.program.ops.spans import (
    NO_LOD,
    Offsets,
    Spans,
    offsets_of,
    require_lod,
)
from feedline.program.ops.sparse import sum_rows


class SequenceReverse(Op, type="sequence_reverse", outputs="Y"):
    keeps_values: ClassVar[bool] = True

    def compute(self, ctx: Context, x: Array) -> Array:
        parts = Spans(ctx, ctx.lods[0], x.shape[0])
        return x.take(parts.table((parts.rows,), attrgetter("mirrored")), 0)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return self.compute(ctx, dy)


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


class SequenceExpand(Op, type="sequence_expand", inputs="X Y"):
    """Repeats sequence i of X, or row i, once for each element of sequence i of a level of Y."""

    ref_level: int = -1

    def infer(self, x: Spec, y: Spec) -> Spec:
        return x.like((-1, *x.shape[1:]))

    def compute(self, ctx: Context, x: Array, y: Array) -> Array:
        own, levels = ctx.lods
        if not -1 <= self.ref_level < len(levels) or not levels:
            raise ValueError(f"y has no LoD level {self.ref_level}. {NO_LOD}")
        if len(own) > 1:
            raise ValueError(f"x may have one LoD level at most, but it has {len(own)}")
        rows, *lod = ctx.machine.derive(_repeated, levels[self.ref_level], x.shape[0], *own)
        ctx.out_lod, ctx.saved = tuple(lod), ctx.machine.constant(rows)
        return x.take(ctx.saved, 0)

    def grad(self, ctx: Context, dout: Array, out: Array, x: Array, y: Array) -> Array:
        return sum_rows(ctx.xp, x.shape[0], ctx.saved, dout)

    def grad_slots(self) -> Sequence[int]:
        return (0,)


def _repeated(level: Table, height: int, own: Table | None = None) -> tuple[Table, ...]:
    repeats, count = Offsets(level), height if own is None else len(own) - 1
    if count != repeats.count:
        raise ValueError(f"x has {count} entries for the {repeats.count} sequences of y")
    if own is None:
        return (repeats.owners,)
    return _runs(own[repeats.owners], np.diff(own)[repeats.owners])


def _runs(starts: Table, lengths: Table) -> tuple[Table, Table]:
    """The rows of some runs, laid end to end, and the offsets that divide them."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths), offsets


class SequenceConcat(Op, type="sequence_concat", inputs="X*"):
    """Sequence i of the result is sequence i of each input in turn."""

    def infer(self, xs: list[Spec]) -> Spec:
        same_dtype(*xs)
        if not all(agree(x.shape[1:], xs[0].shape[1:]) for x in xs):
            raise ValueError(f"the rows must have one shape: {[list(x.shape) for x in xs]}")
        return Spec((-1, *xs[0].shape[1:]), xs[0].dtype, 1)

    def compute(self, ctx: Context, xs: list[Array]) -> Array:
        levels = [
            Spans(ctx, lod, x.shape[0]).offsets for lod, x in zip(ctx.lods[0], xs, strict=True)
        ]
        rows, offsets = ctx.machine.derive(_interleaved, *levels)
        whole = ctx.xp.concatenate(xs)
        ctx.out_lod, ctx.saved = (offsets,), ctx.machine.constant(rows).reshape(whole.shape[0])
        return whole.take(ctx.saved, 0)

    def grad(self, ctx: Context, dy: Array, y: Array, xs: list[Array]) -> list[Array]:
        return pieces(sum_rows(ctx.xp, dy.shape[0], ctx.saved, dy), [x.shape[0] for x in xs], 0)


def _interleaved(*levels: Table) -> tuple[Table, Table]:
    if len(set(map(len, levels))) > 1:
        counts = [len(level) - 1 for level in levels]
        raise ValueError(f"the inputs must have equally many sequences, not {counts}")
    bounds = np.stack(levels, 1)
    starts = bounds[:-1] + offsets_of(bounds[-1])[:-1]
    return _runs(starts.ravel(), np.diff(bounds, axis=0).ravel())[0], bounds.sum(1)


class SequenceSlice(Op, type="sequence_slice", inputs="X Offset Length"):
    def infer(self, x: Spec, offset: Spec, length: Spec) -> Spec:
        require_integers(offset, "offsets")
        require_integers(length, "lengths")
        return Spec((-1, *x.shape[1:]), x.dtype, 1)

    def compute(self, ctx: Context, x: Array, offset: Array, length: Array) -> Array:
        parts = Spans(ctx, ctx.lods[0], x.shape[0])
        rows, offsets = parts.derive(_sliced, ctx.table(offset), ctx.table(length))
        ctx.out_lod, ctx.saved = (offsets,), ctx.machine.constant(rows)
        return x.take(ctx.saved, 0)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, *_: Array) -> Array:
        return sum_rows(ctx.xp, x.shape[0], ctx.saved, dy)


def _sliced(offsets: Offsets, starts: Table, lengths: Table) -> tuple[Table, Table]:
    starts, lengths = starts.ravel(), lengths.ravel()
    if not len(starts) == len(lengths) == offsets.count:
        raise ValueError(
            f"got {len(starts)} offsets and {len(lengths)} lengths for {offsets.count} sequences"
        )
    if (wrong := (starts < 0) | (lengths < 0) | (starts + lengths > offsets.lengths)).any():
        at = wrong.argmax()
        raise ValueError(
            f"sample {at} has {offsets.lengths[at]} steps, so it has no slice of {lengths[at]} "
            f"from {starts[at]}"
        )
    return _runs(offsets.starts + starts, lengths)


class SequenceReshape(Op, type="sequence_reshape"):
    new_dim: int = 1
    keeps_values: ClassVar[bool] = True

    def infer(self, x: Spec) -> Spec:
        if len(x.shape) != 2 or self.new_dim < 1:
            raise ValueError(f"cannot give {list(x.shape)} rows of width {self.new_dim}")
        return Spec((-1, self.new_dim), x.dtype, 1)

    def compute(self, ctx: Context, x: Array) -> Array:
        offsets, rows = Spans(ctx, ctx.lods[0], x.shape[0]).derive(self._offsets, x.shape[1])
        ctx.out_lod = (offsets,)
        return x.reshape(rows, self.new_dim)

    def _offsets(self, offsets: Offsets, width: int) -> tuple[Table, int]:
        lengths, rest = np.divmod(offsets.lengths * width, self.new_dim)
        if rest.any():
            at = np.flatnonzero(rest)[0]
            raise ValueError(
                f"sample {at} has {offsets.lengths[at] * width} values, which do not fill rows of "
                f"{self.new_dim}"
            )
        return offsets_of(lengths), int(lengths.sum())

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy.reshape(x.shape)


class SequenceScatter(Op, type="sequence_scatter", inputs="X Ids Updates"):
    """Adds sequence i of the updates to row i of X, in the columns that the ids name."""

    def infer(self, x: Spec, ids: Spec, updates: Spec) -> Spec:
        require_integers(ids, "indices")
        same_dtype(x, updates)
        if len(x.shape) != 2 or not agree([product(ids.shape)], [product(updates.shape)]):
            raise ValueError(
                f"needs a matrix, and an update for each index, not {list(x.shape)}, "
                f"{list(ids.shape)} and {list(updates.shape)}"
            )
        return x

    def compute(self, ctx: Context, x: Array, ids: Array, updates: Array) -> Array:
        parts = Spans(ctx, ctx.lods[1], ids.shape[0])
        if parts.count != x.shape[0]:
            raise ValueError(f"the input has {x.shape[0]} rows for {parts.count} sequences")
        ctx.out_lod, ctx.saved = ctx.lods[0], parts.owners * x.shape[1] + ids.reshape(parts.rows)
        return x + sum_rows(ctx.xp, x.size, ctx.saved, updates.reshape(parts.rows)).reshape(x.shape)

    def grad(
        self, ctx: Context, dy: Array, y: Array, x: Array, ids: Array, updates: Array
    ) -> Array:
        return dy, None, dy.reshape(x.size).take(ctx.saved).reshape(updates.shape)

    def index_range(self, x: Spec, ids: Spec, updates: Spec) -> IndexRange:
        return IndexRange(1, x.shape[1])
