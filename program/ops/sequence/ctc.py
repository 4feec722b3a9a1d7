"""Connectionist temporal classification: its loss, and the collapse of a path to its labels."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from feedline.program.ops.base import (
    Array,
    Context,
    LoD,
    Op,
    Spec,
    Table,
    require_floats,
    require_integers,
)
from feedline.program.ops.sequence.padding import as_sequences, padded
from feedline.program.ops.sequence.tags import check_tags
from feedline.program.ops.sequence.timeline import Timeline
from feedline.program.ops.spans import (
    Offsets,
    Ranking,
    Spans,
    offsets_of,
    take_or,
)
from feedline.program.ops.sparse import sum_rows

_NEVER = -1e30  # the logarithm of no chance; finite, so that differences are numbers


class _Lattice:
    """The nodes that alignments pass through: each sample's labels, with blanks all around.

    The nodes of all samples lie end to end, by rank, so those of a step are the first few. Values
    are logarithms, in float64 because a long sequence's lie far from zero.
    """

    def __init__(self, ctx: Context, frames: Spans, labels: Spans, tags: Array, blank: int) -> None:
        self.xp = xp = ctx.xp
        self.machine, self.count = ctx.machine, frames.count
        self.table, self.cells, tables = frames.derive(_layout, labels.offsets)
        self.size = labels.rows * 2 + frames.count
        self.owners, self.ranks, places, remaining, sources = (
            ctx.machine.constant(table).reshape(self.size) for table in tables
        )
        self.classes = take_or(xp, tags, sources, blank)
        before = xp.concatenate([xp.full(2, blank, "int64"), self.classes])[: self.size]
        repeats = ((places > 1) & (sources >= 0) & (self.classes == before)).astype("int32")
        needed = labels.lengths + sum_rows(xp, frames.count, self.owners, repeats)
        ctx.machine.check_range(_refuse_short, xp.maximum(needed - frames.lengths, 0), 1, None)
        self.first, self.last = self._only(places == 0), self._only(remaining < 2)
        # Whether a node may be entered from one node back and from two, with room to read on.
        spare = xp.full(2, _NEVER, "float64")
        self.step = xp.concatenate([self._only(places > 0), spare])
        self.skip = xp.concatenate([self._only((places > 1) & (self.classes != before)), spare])

    def _only(self, allowed: Array) -> Array:
        return (~allowed).astype("float64") * _NEVER

    def _either(self, a: Array, b: Array, c: Array) -> Array:
        xp = self.xp
        top = xp.maximum(xp.maximum(a, b), c)
        return top + xp.log(xp.exp(a - top) + xp.exp(b - top) + xp.exp(c - top))

    def losses(self, logs: Array) -> Array:
        """Each sample's loss, from the log-probabilities of the frames in step order."""
        xp, self.logs, self.width = self.xp, logs.reshape(logs.size), logs.shape[1]
        self.emits = self.ranks * self.width + self.classes
        self.reached = xp.empty(self.cells, "float64")
        now = xp.concatenate([xp.full(2, _NEVER, "float64"), self.first])
        for frame, cell, n in self.machine.steps(self.table):
            entered = self._either(
                now[2 : n + 2], now[1 : n + 1] + self.step[:n], now[:n] + self.skip[:n]
            )
            self.reached[cell : cell + n] = entered + self.logs.take(
                self.emits[:n] + frame * self.width
            )
            now[2 : n + 2] = self.reached[cell : cell + n]
        ends, top = now[2:] + self.last, xp.full(self.count, _NEVER, "float64")
        xp.maximum.at(top, self.owners, ends)
        total = sum_rows(xp, self.count, self.owners, xp.exp(ends - top.take(self.owners)))
        self.loss = -top - xp.log(total)
        return self.loss

    def usage(self) -> Array:
        """For each frame and class, flattened, the share of the alignments that emit it there."""
        xp, loss = self.xp, self.loss.take(self.owners)
        used, rest = xp.zeros_like(self.logs), self.last.copy()
        on = xp.full(self.size + 2, _NEVER, "float64")
        for frame, cell, n in self.machine.steps(self.table, reverse=True):
            emits = self.emits[:n] + frame * self.width
            share = xp.exp(self.reached[cell : cell + n] + rest[:n] + loss[:n])
            xp.add.at(used, emits, share.astype(used.dtype))
            on[:n] = rest[:n] + self.logs.take(emits)
            rest[:n] = self._either(
                on[:n], on[1 : n + 1] + self.step[1 : n + 1], on[2 : n + 2] + self.skip[2 : n + 2]
            )
        return used


def _layout(frames: Offsets, label_offsets: Table) -> tuple[Table, int, tuple[Table, ...]]:
    """The loop's table, the number of nodes in all steps, and five facts about each node."""
    labels, ranking = Offsets(label_offsets), Ranking(frames)
    if labels.count != frames.count:
        raise ValueError(f"the input has {frames.count} sequences, but the label {labels.count}")
    bounds = offsets_of(2 * labels.lengths[ranking.order] + 1)
    nodes, widths = Offsets(bounds), bounds[ranking.running]
    cells, owners = offsets_of(widths), ranking.order[nodes.owners]
    sources = np.where(nodes.steps % 2, labels.starts[owners] + nodes.steps // 2, -1)
    facts = owners, nodes.owners, nodes.steps, nodes.steps[nodes.mirrored], sources
    return np.stack([ranking.before[:-1], cells[:-1], widths], 1), int(cells[-1]), facts


def _refuse_short(missing: Array, *_: Any) -> None:
    if missing.any():
        at = int((missing > 0).argmax())
        raise ValueError(
            f"the label of sample {at} cannot be aligned: its input needs {missing[at]} more "
            "step(s). It takes one for each label, and one between equal neighbours. Drop the "
            "sample, or shrink the input less."
        )


class WarpCTC(Op, type="warpctc", inputs="Logits Label LogitsLength? LabelLength?", outputs="Loss"):
    """With lengths, the logits are [steps, N, classes] and the labels [N, longest]."""

    blank: int = 0
    norm_by_times: bool = False  # divides only the gradient, as in Paddle
    scratch_outputs = ("WarpCTCGrad",)

    def infer(self, x: Spec, label: Spec, steps: Spec | None, lengths: Spec | None) -> Spec:
        require_floats(x)
        require_integers(label, "labels")
        if (steps is None) != (lengths is None) or len(x.shape) != (2 if steps is None else 3):
            raise ValueError(
                "the input must be [rows, classes], or [steps, N, classes] with both input_length "
                f"and label_length, not {list(x.shape)}"
            )
        if self.blank < 0 or 0 <= x.shape[-1] <= self.blank:
            raise ValueError(f"blank is {self.blank}, but there are {x.shape[-1]} classes")
        return Spec((-1, 1), x.dtype)

    def compute(self, ctx: Context, x: Array, label: Array, steps: Array, lengths: Array) -> Array:
        frames, x = as_sequences(ctx, x if steps is None else x.swapaxes(0, 1), ctx.lods[0], steps)
        labels, tags = as_sequences(ctx, label, ctx.lods[1], lengths)
        check_tags(ctx, tags := tags.reshape(labels.rows).astype("int64"), x.shape[1])
        lattice, time = _Lattice(ctx, frames, labels, tags, self.blank), Timeline(frames)
        x = time.ordered(x)
        x = x - x.max(1, keepdims=True)
        logs = x - ctx.xp.log(ctx.xp.exp(x).sum(1, keepdims=True))
        ctx.out_lod, ctx.saved = (), (lattice, time, logs)
        return lattice.losses(logs).astype(x.dtype).reshape(frames.count, 1)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, *_: Array) -> Array:
        lattice, time, logs = ctx.saved
        frames = time.spans
        if self.norm_by_times:
            dy = dy / ctx.xp.maximum(frames.lengths, 1).astype(dy.dtype)[:, None]
        dx = time.restored(ctx.xp.exp(logs) - lattice.usage().reshape(logs.shape)) * frames.spread(
            dy
        )
        return dx if x.ndim == 2 else padded(frames, dx, x.shape[0]).swapaxes(0, 1)


class Thinning(Op):
    """Keeps some ids of each sequence."""

    needs_host: ClassVar[str] = "the lengths of its results depend on values"

    def thinned(self, ctx: Context, parts: Spans, x: Array, kept: Table) -> tuple[Spans, Array]:
        offsets = offsets_of(kept)[parts.offsets]
        rows = ctx.machine.constant(np.flatnonzero(kept))
        return Spans(ctx, (offsets,), rows.size), x.take(rows, 0)


class CTCAlign(
    Thinning, type="ctc_align", inputs="Input InputLength?", outputs="Output OutputLength?"
):
    """Merges repeated ids, then drops the blanks."""

    blank: int = 0
    merge_repeated: bool = True
    padding_value: int = 0

    def infer(self, x: Spec, lengths: Spec | None) -> tuple[Spec, Spec | None]:
        require_integers(x, "ids")
        if lengths is None:
            return Spec((-1, 1), x.dtype, 1), None
        return x, Spec((x.shape[0], 1), x.dtype)

    def compute(self, ctx: Context, x: Array, lengths: Array) -> Any:
        parts, rows = as_sequences(ctx, x, ctx.lods[0], lengths)
        ids = ctx.machine.read(rows).reshape(parts.rows)
        repeated = (ids == np.roll(ids, 1)) & (Offsets(parts.offsets).steps > 0)
        kept = (ids != self.blank) & ~(repeated & self.merge_repeated)
        parts, rows = self.thinned(ctx, parts, rows, kept)
        if lengths is not None:
            counts = parts.lengths.astype(x.dtype)[:, None]
            return padded(parts, rows, x.shape[1], self.padding_value), counts
        ctx.out_lod = (parts.offsets,)
        # Scripts know a batch with nothing left by this one row, which is in no sequence.
        return rows.reshape(-1, 1) if parts.rows else ctx.xp.full((1, 1), -1, x.dtype)


class SequenceErase(Thinning, type="sequence_erase"):
    tokens: Sequence[int] = ()

    def infer(self, x: Spec) -> Spec:
        require_integers(x, "ids")
        return x.like((-1, 1))

    def compute(self, ctx: Context, x: Array) -> Array:
        parts, rows = decoded_sequences(ctx, x, ctx.lods[0], None)
        kept = ~np.isin(ctx.machine.read(rows).reshape(parts.rows), self.tokens)
        parts, rows = self.thinned(ctx, parts, rows, kept)
        ctx.out_lod = (*ctx.lods[0][:-1], parts.offsets)
        return rows.reshape(-1, 1)


def decoded_sequences(ctx: Context, x: Array, lod: LoD, lengths: Array) -> tuple[Spans, Array]:
    """`as_sequences` for a host op, without the row that `CTCAlign` gives an empty batch."""
    is_empty = lengths is None and lod and not lod[-1][-1]
    return as_sequences(ctx, x[:0] if is_empty else x, lod, lengths)
