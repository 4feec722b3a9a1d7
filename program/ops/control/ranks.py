"""Ops that step through sequences longest first, so that those still running come first."""

from typing import Any, ClassVar

import numpy as np

from feedline.program.dtypes import VarType
from feedline.program.ops.base import Array, Context, LoD, Op, Spec, Table
from feedline.program.ops.control.arrays import as_array, filled_items, item_of, position
from feedline.program.ops.control.entries import Pick, Shuffle, count
from feedline.program.ops.spans import NO_LOD, Offsets, Ranking
from feedline.program.ops.sparse import sum_rows
from feedline.program.ops.values import Known, TensorArray, Value, array_of, lod_of, with_lod


class RankTable(Ranking):
    def __init__(self, lod: LoD) -> None:
        super().__init__(Offsets(lod[-1]))
        self.lod = lod  # down to the level that is stepped through


class RankOp(Op):
    takes_values: ClassVar[bool] = True
    needs_host: ClassVar[str] = "it steps through nested sequences, or is of a saved DynamicRNN"


class MakeRankTable(RankOp, type="lod_rank_table"):
    level: int = 0

    def infer(self, x: Spec) -> Spec:
        return Spec((-1,), np.dtype("int64"), self.level + 1, VarType.LOD_RANK_TABLE)

    def compute(self, ctx: Context, x: Value) -> RankTable:
        if len(lod_of(x)) <= self.level:
            raise ValueError(f"the input has no LoD level {self.level}. {NO_LOD}")
        return RankTable(lod_of(x)[: self.level + 1])


class MaxSequenceLength(RankOp, type="max_sequence_len", inputs="RankTable"):
    def infer(self, table: Spec) -> Spec:
        return Spec((1,), np.dtype("int64"))

    def compute(self, ctx: Context, table: RankTable) -> Value:
        return Known(np.array([len(table.running)], np.int64))


class SplitIntoSteps(RankOp, type="lod_tensor_to_array", inputs="X RankTable"):
    def infer(self, x: Spec, table: Spec) -> Spec:
        levels = max(x.lod_level - max(table.lod_level, 1), 0)
        return as_array(Spec((-1, *x.shape[1:]), x.dtype, levels))

    def compute(self, ctx: Context, value: Value, table: RankTable) -> TensorArray:
        x, lod, depth = array_of(ctx.machine, value), lod_of(value), len(table.lod)
        if len(lod) < depth or not np.array_equal(lod[depth - 1], table.lod[-1]):
            raise ValueError("all step inputs must have sequences of the same lengths")
        steps = np.split(table.elements, table.before[1:-1]) if len(table.running) else []
        ctx.saved = [Pick.of(lod[depth:], x.shape[0], step) for step in steps]
        return TensorArray([pick.take(ctx, x) for pick in ctx.saved])

    def grad(self, ctx: Context, dy: dict[int, Array], y: Value, x: Value, _: Value) -> Array:
        if not dy:
            return None
        rows = ctx.machine.constant(np.concatenate([ctx.saved[step].rows for step in dy]))
        return sum_rows(ctx.xp, x.array.shape[0], rows, ctx.xp.concatenate(list(dy.values())))


class JoinSteps(RankOp, type="array_to_lod_tensor", inputs="X RankTable"):
    def infer(self, array: Spec, table: Spec) -> Spec:
        item = item_of(array)
        return Spec((-1, *item.shape[1:]), item.dtype, item.lod_level + max(table.lod_level, 1))

    def compute(self, ctx: Context, array: TensorArray | None, table: RankTable) -> Value:
        joined, ctx.saved = Shuffle.run(ctx, filled_items(array), table.elements)
        return with_lod(array_of(ctx.machine, joined), table.lod + lod_of(joined))

    def grad(self, ctx: Context, dy: Array, *_: Value) -> dict[int, Array]:
        return dict(enumerate(ctx.saved.gradients(ctx, dy)))


class PickOp(RankOp):
    """Subclasses choose entries of X."""

    def infer(self, x: Spec, *_: Spec) -> Spec:
        return x.like((-1, *x.shape[1:]))

    def picked(self, ctx: Context, value: Value, chosen: Table) -> Any:
        x, lod = array_of(ctx.machine, value), lod_of(value)
        if len(chosen) > count(x, lod):
            raise ValueError(f"the input has {count(x, lod)} entries for {len(chosen)} sequences")
        ctx.saved = pick = Pick.of(lod, x.shape[0], chosen)
        return pick.take(ctx, x)

    def grad(self, ctx: Context, dy: Array, *_: Value) -> Array:
        return ctx.saved.spread(ctx, dy)


class ShrinkMemory(PickOp, type="shrink_rnn_memory", inputs="X I RankTable"):
    """The entries of the sequences that are still running at step I."""

    def compute(self, ctx: Context, x: Value, i: Value, table: RankTable) -> Value:
        return self.picked(ctx, x, np.arange(table.running[position(ctx, i) :][:1].sum()))


class ReorderByRank(PickOp, type="reorder_lod_tensor_by_rank", inputs="X RankTable"):
    def compute(self, ctx: Context, x: Value, table: RankTable) -> Value:
        return self.picked(ctx, x, table.order)
