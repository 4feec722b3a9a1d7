"""Ops that combine all rows of each sequence."""

from typing import ClassVar

import numpy as np

from feedline.program.ops.base import Array, Context, Op, Spec, require_floats
from feedline.program.ops.spans import Spans, column, require_lod, take_or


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
            return take_or(ctx.xp, x, self._ends(parts), self.pad_value)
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
        chosen = parts.spread(self._ends(parts)) == rows
        return ctx.xp.where(column(chosen, x), parts.spread(dy), 0)

    def _weighted(self, parts: Spans, y: Array) -> Array:
        if self.pooltype == "SUM":
            return y
        lengths = parts.xp.maximum(parts.lengths, 1).astype(y.dtype)
        return y / column(parts.xp.sqrt(lengths) if self.pooltype == "SQRT" else lengths, y)

    def _ends(self, parts: Spans) -> Array:
        return parts.end_rows(last=self.pooltype == "LAST")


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
