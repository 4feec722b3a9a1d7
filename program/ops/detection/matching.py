"""Which true box each prior box is trained towards."""

import itertools
from operator import attrgetter

import numpy as np

from feedline.program.ops.base import Array, Context, Op, Spec, Table, require_integers
from feedline.program.ops.bounds import check_indices
from feedline.program.ops.spans import Spans, take_or

_APART = 1e-6  # a likeness below this is no match at all


class BipartiteMatch(
    Op, type="bipartite_match", inputs="DistMat", outputs="ColToRowMatchIndices ColToRowMatchDist"
):
    """For each image, pairs rows and columns greedily, the most alike first.

    With "per_prediction", a column that is left over also takes its best row, if it is good enough.
    """

    match_type: str = "bipartite"
    dist_threshold: float = 0.5
    needs_host = "it matches one pair after another"

    def infer(self, likeness: Spec) -> tuple[Spec, Spec]:
        if len(likeness.shape) != 2 or self.match_type not in ("bipartite", "per_prediction"):
            raise ValueError("needs a matrix, and a match_type of 'bipartite' or 'per_prediction'")
        shape = -1, likeness.shape[1]
        return Spec(shape, np.dtype("int32")), Spec(shape, likeness.dtype)

    def compute(self, ctx: Context, likeness: Array) -> Array:
        table, ctx.out_lod = ctx.machine.read(likeness), ()
        offsets = ctx.lods[0][-1] if ctx.lods[0] else (0, len(table))
        rows = np.full((len(offsets) - 1, table.shape[1]), -1, np.int32)
        scores = np.zeros(rows.shape, table.dtype)
        for image, (start, end) in enumerate(itertools.pairwise(offsets)):
            if end > start:
                self._match(table[start:end], rows[image])
                (matched,) = np.nonzero(rows[image] >= 0)
                scores[image, matched] = table[start + rows[image, matched], matched]
        return ctx.machine.constant(rows), ctx.machine.constant(scores)

    def _match(self, table: Table, rows: Table) -> None:
        if self.match_type == "per_prediction":
            good = table.max(0) >= max(self.dist_threshold, _APART)
            rows[good] = table.argmax(0)[good]
        free = table.T.copy()  # of equal pairs, Paddle takes that of the first column
        for _ in table:
            column, row = divmod(int(free.argmax()), len(table))
            if free[column, row] < _APART:
                break
            rows[column] = row
            free[column], free[:, row] = 0, 0


class TargetAssign(
    Op, type="target_assign", inputs="X MatchIndices NegIndices?", outputs="Out OutWeight"
):
    """For each image and prior, the matched row of X, with a weight of 1 if there is one.

    The priors in NegIndices get `mismatch_value` too, but at a weight of 1.
    """

    mismatch_value: int = 0

    def infer(self, x: Spec, matches: Spec, negatives: Spec | None) -> tuple[Spec, Spec]:
        require_integers(matches, "matched_indices")
        if (len(x.shape), len(matches.shape)) != (3, 2):
            raise ValueError(
                f"needs an input [rows, P, K] and matches [images, priors], not {list(x.shape)} "
                f"and {list(matches.shape)}"
            )
        weight = Spec((*matches.shape, 1), np.dtype("float32"))
        return Spec((*matches.shape, x.shape[2]), x.dtype), weight

    def compute(self, ctx: Context, x: Array, matches: Array, negatives: Array) -> Array:
        xp, (images, priors), ctx.out_lod = ctx.xp, matches.shape, ()
        starts = Spans(ctx, ctx.lods[0], x.shape[0]).table((images, 1), attrgetter("starts"))
        rows = (starts + matches) * x.shape[1] + xp.arange(priors) % x.shape[1]
        rows = xp.where(matches >= 0, rows, -1).reshape(-1)
        weights = (rows >= 0).astype("float32")
        if negatives is not None:
            owners = Spans(ctx, ctx.lods[2], negatives.shape[0]).owners
            check_indices(ctx, negatives, priors, "a negative index")
            chosen = owners * priors + negatives.reshape(-1)
            rows[chosen], weights[chosen] = -1, 1
        targets = take_or(
            xp, x.reshape(x.shape[0] * x.shape[1], x.shape[2]), rows, self.mismatch_value
        )
        return targets.reshape(images, priors, x.shape[2]), weights.reshape(images, priors, 1)
