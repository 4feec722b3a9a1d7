"""IfElse's ops: a batch is split by a mask, and the branches' results are merged again."""

from typing import Any, ClassVar

import numpy as np

from feedline.program.ops.base import Array, Context, Op, Spec
from feedline.program.ops.control.entries import Pick, Shuffle, count
from feedline.program.ops.values import Value, array_of, lod_of, table_of


class MaskOp(Op):
    level: int = 0
    takes_values: ClassVar[bool] = True
    needs_host: ClassVar[str] = "the mask decides how many rows go to each branch"

    def any_rows(self, x: Spec) -> Spec:
        if self.level:
            raise ValueError(f"only level 0 is supported, not {self.level}")
        return x.like((-1, *x.shape[1:]))


class SplitByMask(MaskOp, type="split_lod_tensor", inputs="X Mask", outputs="OutTrue OutFalse"):
    differentiable: ClassVar[int] = 2

    def infer(self, x: Spec, mask: Spec) -> tuple[Spec, Spec]:
        return self.any_rows(x), self.any_rows(x)

    def compute(self, ctx: Context, value: Value, mask: Value) -> Any:
        x, lod = array_of(ctx.machine, value), lod_of(value)
        chosen = table_of(ctx.machine, mask).ravel().astype(bool)
        if len(chosen) != count(x, lod):
            raise ValueError(f"the mask has {len(chosen)} values for {count(x, lod)} entries")
        ctx.saved = [Pick.of(lod, x.shape[0], np.flatnonzero(side)) for side in (chosen, ~chosen)]
        return tuple(pick.take(ctx, x) for pick in ctx.saved)

    def grad(self, ctx: Context, dys: tuple[Array, Array], *_: Value) -> Array:
        yes, no = ctx.saved
        return yes.spread(ctx, dys[0]) + no.spread(ctx, dys[1])


class MergeByMask(MaskOp, type="merge_lod_tensor", inputs="X Mask InTrue InFalse"):
    def infer(self, x: Spec, mask: Spec, yes: Spec, no: Spec) -> Spec:
        return self.any_rows(yes)

    def compute(self, ctx: Context, x: Value, mask: Value, yes: Value, no: Value) -> Value:
        chosen = table_of(ctx.machine, mask).ravel().astype(bool)
        # A branch that got no rows has not run.
        sides = {0: (yes, chosen), 1: (no, ~chosen)}
        used = {at: side for at, side in sides.items() if side[1].any()} or sides
        places = np.concatenate([np.flatnonzero(side) for _, side in used.values()])
        merged, shuffle = Shuffle.run(ctx, [part for part, _ in used.values()], places)
        ctx.saved = list(used), shuffle
        return merged

    def grad(self, ctx: Context, dy: Array, *_: Value) -> Any:
        used, shuffle = ctx.saved
        found = dict(zip(used, shuffle.gradients(ctx, dy), strict=True))
        return None, None, found.get(0), found.get(1)
