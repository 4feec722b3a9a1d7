"""Measures of predicted sequences against their labels."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np

from feedline.program.ops.base import (
    Array,
    Context,
    LoD,
    Op,
    Spec,
    require_integers,
)
from feedline.program.ops.sequence.ctc import decoded_sequences
from feedline.program.ops.sequence.padding import as_sequences
from feedline.program.ops.sequence.tags import check_tags, tags_of
from feedline.program.ops.spans import (
    Spans,
)
from feedline.program.ops.sparse import sum_rows

_COUNT = Spec((1,), np.dtype("int64"))
# The number of tags of each chunk type, those that always open a chunk, and those that close one.
_SCHEMES: dict[str, tuple[int, Sequence[int], Sequence[int]]] = {
    "IOB": (2, [0], []),
    "IOE": (2, [], [1]),
    "IOBES": (4, [0, 3], [2, 3]),
    "plain": (1, [], []),
}


class ChunkEval(
    Op,
    type="chunk_eval",
    inputs="Inference Label SeqLength?",
    outputs="Precision Recall F1-Score NumInferChunks NumLabelChunks NumCorrectChunks",
):
    """A label is `type * tags + tag`, and the one after all those means outside any chunk."""

    num_chunk_types: int = 1
    chunk_scheme: str = "IOB"
    excluded_chunk_types: Sequence[int] = ()

    def infer(self, found: Spec, label: Spec, length: Spec | None) -> tuple[Spec, ...]:
        require_integers(found, "predictions")
        require_integers(label, "labels")
        if self.chunk_scheme not in _SCHEMES:
            raise ValueError(f"chunk_scheme is one of {list(_SCHEMES)}, not {self.chunk_scheme!r}")
        return (Spec((1,), np.dtype("float32")),) * 3 + (_COUNT,) * 3

    def _chunks(self, ctx: Context, parts: Spans, labels: Array) -> tuple[Array, Array, Array]:
        """For each row: its type, whether a run starts at it, and whether a counted chunk does."""
        xp, (size, opening, closing) = ctx.xp, _SCHEMES[self.chunk_scheme]
        check_tags(ctx, labels, self.num_chunk_types * size + 1)
        steps = parts.table((parts.rows,), attrgetter("steps"))
        before = labels.take(xp.maximum(xp.arange(parts.rows) - 1, 0))
        types = labels // size
        starts = (steps == 0) | (types != before // size)
        for tags, values in (opening, labels), (closing, before):
            for tag in tags:
                starts = starts | (values % size == tag)
        counted = starts
        for excluded in self.num_chunk_types, *self.excluded_chunk_types:
            counted = counted & (types != excluded)
        return types, starts, counted

    def compute(self, ctx: Context, found: Array, label: Array, length: Array) -> Any:
        xp, length = ctx.xp, None if ctx.lods[1] else length
        parts, found = as_sequences(ctx, found, ctx.lods[0] or ctx.lods[1], length)
        label = tags_of(parts, label, ctx.lods[1], length is not None)
        found_types, found_starts, inferred = self._chunks(ctx, parts, found.reshape(parts.rows))
        types, starts, labelled = self._chunks(ctx, parts, label)
        # A run of the labels is missed if a row of it differs, or the prediction runs on past it.
        runs = xp.cumsum(starts.astype("int64"))
        differs = (types != found_types) | (starts != found_starts)
        faults = sum_rows(xp, parts.rows + 1, runs, differs.astype("int32"))
        xp.add.at(faults, runs - 1, (starts & ~found_starts).astype("int32"))
        correct = labelled & (faults.take(runs) == 0)
        counts = [chunks.sum(keepdims=True) for chunks in (inferred, labelled, correct)]
        totals = counts[0], counts[1], (counts[0] + counts[1]) / 2
        ctx.out_lod = ()
        return *((counts[2] / xp.maximum(total, 1)).astype("float32") for total in totals), *counts


class EditDistance(
    Op, type="edit_distance", inputs="Hyps Refs HypsLength? RefsLength?", outputs="Out SequenceNum"
):
    """The Levenshtein distance of each pair, over the reference's length if `normalized`."""

    normalized: bool = False
    needs_host: ClassVar[str] = "it compares sequences on the host"

    def infer(self, found: Spec, label: Spec, *lengths: Spec | None) -> tuple[Spec, Spec]:
        require_integers(found, "predictions")
        require_integers(label, "labels")
        if lengths.count(None) == 1:
            raise ValueError("give both input_length and label_length, or neither")
        return Spec((-1, 1), np.dtype("float32")), _COUNT

    def compute(self, ctx: Context, *inputs: Array) -> Any:
        found, labels = (_on_host(ctx, inputs[at], ctx.lods[at], inputs[at + 2]) for at in (0, 1))
        if len(found) != len(labels):
            raise ValueError(f"the input has {len(found)} sequences, but the label {len(labels)}")
        distances = np.array(list(map(_distance, found, labels)), np.float32)
        if self.normalized:
            if 0 in (lengths := list(map(len, labels))):
                raise ValueError(
                    f"the label of sample {lengths.index(0)} is empty, so its distance cannot be "
                    "normalized. Pass normalized=False."
                )
            distances /= lengths
        ctx.out_lod, constant = (), ctx.machine.constant
        return constant(distances[:, None]), constant(np.array([len(labels)], np.int64))


def _on_host(ctx: Context, x: Array, lod: LoD, lengths: Array) -> list[list[int]]:
    parts, rows = decoded_sequences(ctx, x, lod, lengths)
    ids = ctx.machine.read(rows).reshape(parts.rows).tolist()
    return [ids[start:end] for start, end in pairwise(parts.offsets)]


def _distance(first: list[int], second: list[int]) -> int:
    """By Myers's algorithm, in which the bits of two ints mark where a column rises and falls."""
    matches: dict[int, int] = defaultdict(int)
    for at, token in enumerate(first):
        matches[token] |= 1 << at
    rises = mask = (1 << len(first)) - 1
    falls = 0
    for token in second:
        equal = matches[token] | falls
        diagonal = (((equal & rises) + rises) ^ rises) | equal
        grows, shrinks = (falls | ~(diagonal | rises)) << 1 | 1, (rises & diagonal) << 1
        rises, falls = (shrinks | ~(diagonal | grows)) & mask, grows & diagonal & mask
    return len(second) + rises.bit_count() - falls.bit_count()
