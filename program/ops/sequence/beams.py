"""Beam search: its step, and the way back from the last step to whole sentences."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from feedline.program.ops.base import (
    Array,
    Context,
    IndexRange,
    LoD,
    Op,
    Spec,
    Table,
    agree,
    require_floats,
    require_integers,
)
from feedline.program.ops.control.arrays import filled_items, item_of
from feedline.program.ops.spans import (
    Offsets,
    offsets_of,
)
from feedline.program.ops.values import TensorArray, WithLoD, array_of, lod_of


class BeamSearch(
    Op,
    type="beam_search",
    inputs="pre_ids pre_scores ids? scores",
    outputs="selected_ids selected_scores parent_idx?",
):
    """The best continuations of each source's prefixes, which are the rows of the inputs.

    The results' LoD divides prefixes among sources, then continuations among prefixes. A finished
    prefix has one continuation, `end_id`, until all of its source's are finished; then none.
    """

    level: int = 0
    beam_size: int = 1
    end_id: int = 0
    is_accumulated: bool = True
    needs_host: ClassVar[str] = "the size of the beam depends on values"

    def infer(self, last: Spec, totals: Spec, ids: Spec | None, scores: Spec) -> tuple[Spec, ...]:
        require_integers(last, "pre_ids")
        require_floats(totals, scores)
        if self.beam_size < 1:
            raise ValueError(f"beam_size must be 1 or more, not {self.beam_size}")
        kept = Spec((-1, 1), np.dtype("int64"), 2), Spec((-1, 1), totals.dtype, 2)
        return *kept, Spec((-1,), np.dtype("int32"))

    def compute(self, ctx: Context, *inputs: Array) -> Any:
        last, totals, ids, scores = (None if x is None else ctx.machine.read(x) for x in inputs)
        assert last is not None and totals is not None and scores is not None
        bounds = self._sources(ctx.lods[3] or ctx.lods[1] or ctx.lods[0])
        sources, width = Offsets(bounds), math.prod(scores.shape[1:])
        if not sources.rows == last.size == totals.size == len(scores):
            raise ValueError(
                f"the LoD has {sources.rows} prefixes, for {last.size} pre_ids, {totals.size} "
                f"pre_scores and {len(scores)} rows of scores"
            )
        ended, totals, scores = (
            last.ravel() == self.end_id,
            totals.ravel(),
            scores.reshape(-1, width),
        )
        scores = scores.copy() if self.is_accumulated else totals[:, None] + np.log(scores)
        scores[ended, 0] = totals[ended]
        eligible = np.ones(scores.shape, bool)
        if width > self.beam_size:  # which saves sorting a whole vocabulary
            eligible = ~(scores < np.partition(scores, -self.beam_size)[:, -self.beam_size, None])
        eligible[ended] = np.arange(width) == 0
        rows, columns = eligible.nonzero()
        best = self._best(sources.owners[rows], rows, scores[rows, columns])
        going = np.bincount(sources.owners[rows[best]], ~ended[rows[best]], sources.count)
        best = best[going[sources.owners[rows[best]]] > 0]
        best = best[np.argsort(rows[best], kind="stable")]
        rows, columns = rows[best], columns[best]
        words = columns if ids is None else ids.reshape(-1, width)[rows, columns]
        words = np.where(ended[rows], self.end_id, words).astype(np.int64)
        lod = bounds, offsets_of(np.bincount(rows, minlength=sources.rows))
        ctx.out_lod = {"selected_ids": lod, "selected_scores": lod}
        results = words[:, None], scores[rows, columns, None], rows.astype(np.int32)
        return tuple(map(ctx.machine.constant, results))

    def _sources(self, lod: LoD) -> Table:
        """The offsets of the sources, in rows."""
        if not 0 <= self.level < len(lod):
            raise ValueError(
                f"scores has no LoD level {self.level}. Use lod_reset(scores, pre_ids)."
            )
        bounds = lod[self.level]
        for inner in lod[self.level + 1 :]:
            bounds = inner[bounds]
        return bounds

    def _best(self, sources: Table, rows: Table, scores: Table) -> Table:
        """The candidates to keep, best first in each source. Ties go as in Paddle."""
        order = np.lexsort((-rows, -scores, sources))
        groups = Offsets(offsets_of(np.bincount(sources)))
        cuts = np.flatnonzero(groups.steps == self.beam_size)
        kept, dropped = order[cuts - 1], order[cuts]
        for cut in cuts[(rows[kept] == rows[dropped]) & (scores[kept] == scores[dropped])]:
            # The last of a row's equal candidates gets the last place, unless a better follows.
            ties = np.flatnonzero((rows == rows[order[cut]]) & (scores == scores[order[cut]]))
            order[cut - 1] = (
                ties[-1] if ties[-1] > order[cut - self.beam_size : cut].max() else order[cut - 1]
            )
        return order[groups.steps < self.beam_size]


class BeamSearchDecode(
    Op, type="beam_search_decode", inputs="Ids Scores", outputs="SentenceIds SentenceScores"
):
    """Each source's sentences, best first, from tensor arrays of what `BeamSearch` selected."""

    beam_size: int = 1
    end_id: int = 0
    takes_values: ClassVar[bool] = True
    needs_host: ClassVar[str] = "it works on a tensor array"

    def infer(self, ids: Spec, scores: Spec) -> tuple[Spec, Spec]:
        return Spec((-1,), item_of(ids).dtype, 2), Spec((-1,), item_of(scores).dtype, 2)

    def compute(self, ctx: Context, ids: TensorArray, scores: TensorArray) -> Any:
        lods = list(map(lod_of, filled_items(ids)))
        words, totals = (
            [ctx.machine.read(array_of(ctx.machine, item)).ravel() for item in filled_items(array)]
            for array in (ids, scores)
        )
        if list(map(len, words)) != list(map(len, totals)):
            raise ValueError("ids and scores must have as many steps, and as many rows in each")
        if any(len(lod) != 2 or len(lod[0]) != len(lods[0][0]) for lod in lods):
            raise ValueError("every step of ids needs two LoD levels, for the same sources")
        owners, paths = _trace_back(lods, offsets_of(list(map(len, words))))
        all_words, all_totals = np.concatenate(words), np.concatenate(totals)
        ends = paths.max(1, initial=0)
        order = np.lexsort((-all_totals[ends], owners))
        paths = paths[order]
        kept = (paths >= 0) & ((all_words[paths] != self.end_id) | (paths == ends[order, None]))
        lod = (
            offsets_of(np.bincount(owners, minlength=len(lods[0][0]) - 1)),
            offsets_of(kept.sum(1)),
        )
        return tuple(
            WithLoD(ctx.machine.constant(x[paths[kept]]), lod) for x in (all_words, all_totals)
        )


def _trace_back(lods: Sequence[LoD], firsts: Table) -> tuple[Table, Table]:
    """Each sentence's source, and its row at each step among those of all steps, or -1."""
    owners = rows = np.empty(0, np.int64)
    columns = []
    for (sources, prefixes), first in zip(lods[::-1], firsts[-2::-1], strict=True):
        row_owners = Offsets(prefixes[sources]).owners
        ending = np.flatnonzero(~np.isin(row_owners, owners))  # of sources that no later step has
        owners, rows = np.append(owners, row_owners[ending]), np.append(rows, ending)
        columns.append(rows + first)
        rows = Offsets(prefixes).owners[rows]
    paths = np.full((len(owners), len(lods)), -1)
    for step, column in enumerate(columns[::-1]):
        paths[: len(column), step] = column
    return owners, paths


class GatherTree(Op, type="gather_tree", inputs="Ids Parents"):
    """Whole sentences from [step, N, beam] arrays of words and of the beams that they continue."""

    def infer(self, ids: Spec, parents: Spec) -> Spec:
        require_integers(parents, "parents")
        if len(ids.shape) != 3 or not agree(ids.shape, parents.shape):
            raise ValueError(
                f"ids and parents must both be [steps, N, beam], not {list(ids.shape)} and "
                f"{list(parents.shape)}"
            )
        return ids

    def compute(self, ctx: Context, ids: Array, parents: Array) -> Array:
        xp = ctx.xp
        sentences, beams = xp.empty(ids.shape, ids.dtype), xp.empty(ids.shape[1:], parents.dtype)
        beams[...] = xp.arange(ids.shape[2])
        for (step,) in ctx.machine.steps(ctx.machine.derive(_counted, ids.shape[0]), reverse=True):
            sentences[step] = xp.take_along_axis(ids[step], beams, 1)
            beams[...] = xp.take_along_axis(parents[step], beams, 1)
        return sentences

    def index_range(self, ids: Spec, parents: Spec) -> IndexRange:
        return IndexRange(1, ids.shape[2])


def _counted(count: int) -> Table:
    return np.arange(count)[:, None]
