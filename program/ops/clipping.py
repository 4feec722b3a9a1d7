"""Ops that bound values or norms. A sparse gradient stays sparse through them."""

from typing import Any, ClassVar

from feedline.program.ops.base import Array, Context, Op, Spec, require_floats
from feedline.program.ops.math import Scale
from feedline.program.ops.sparse import SparseRows


def _squared_norm(ctx: Context, x: Any) -> Array:
    values = x.merged(ctx.xp).values if isinstance(x, SparseRows) else x
    return (values * values).sum(keepdims=True).reshape(1)


class Clip(Op, type="clip"):
    min: float = 0.0
    max: float = 0.0
    takes_sparse: ClassVar[bool] = True

    def infer(self, x: Spec) -> Spec:
        require_floats(x)
        if self.min > self.max:
            raise ValueError(f"min is {self.min}, which is over max, {self.max}")
        return x

    def compute(self, ctx: Context, x: Any) -> Any:
        if not isinstance(x, SparseRows):
            return ctx.xp.clip(x, self.min, self.max)
        if not self.min <= 0 <= self.max:
            return self.compute(ctx, x.dense(ctx.xp))
        merged = x.merged(ctx.xp)
        return SparseRows(merged.rows, self.compute(ctx, merged.values), x.height)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return dy * ((x > self.min) & (x < self.max))


class ClipByNorm(Op, type="clip_by_norm"):
    max_norm: float = 1.0
    takes_sparse: ClassVar[bool] = True

    def infer(self, x: Spec) -> Spec:
        require_floats(x)
        if self.max_norm <= 0:
            raise ValueError(f"max_norm must be positive, not {self.max_norm}")
        return x

    def compute(self, ctx: Context, x: Any) -> Any:
        norm = ctx.xp.sqrt(_squared_norm(ctx, x))
        return Scale().compute(ctx, x, self.max_norm / ctx.xp.maximum(norm, self.max_norm))


class SquaredNorm(Op, type="squared_l2_norm"):
    takes_sparse: ClassVar[bool] = True

    def infer(self, x: Spec) -> Spec:
        return Spec((1,), x.dtype)

    def compute(self, ctx: Context, x: Any) -> Array:
        return _squared_norm(ctx, x)
