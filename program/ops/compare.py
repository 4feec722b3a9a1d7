"""Comparisons, logic and choosing by a mask."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from feedline.program.ops.base import Array, Context, Op, Spec, agree
from feedline.program.ops.elementwise import Broadcasting
from feedline.program.ops.math import same_dtype


class Predicate(Broadcasting):
    ufunc: ClassVar[str]

    def infer(self, x: Spec, y: Spec) -> Spec:
        return super().infer(x, y)._replace(dtype=np.dtype(bool))

    def apply(self, ctx: Context, x: Array, y: Array) -> Array:
        return getattr(ctx.xp, self.ufunc)(x, y)


class LessThan(Predicate, type="less_than"):
    ufunc = "less"


class LessEqual(Predicate, type="less_equal"):
    ufunc = "less_equal"


class GreaterThan(Predicate, type="greater_than"):
    ufunc = "greater"


class GreaterEqual(Predicate, type="greater_equal"):
    ufunc = "greater_equal"


class Equal(Predicate, type="equal"):
    def apply(self, ctx: Context, x: Array, y: Array) -> Array:
        return ctx.xp.abs(x - y) < 1e-8 if x.dtype.kind == "f" else x == y  # as in Paddle


class NotEqual(Equal, type="not_equal"):
    def apply(self, ctx: Context, x: Array, y: Array) -> Array:
        return ctx.xp.logical_not(super().apply(ctx, x, y))


class LogicalAnd(Predicate, type="logical_and"):
    ufunc = "logical_and"


class LogicalOr(Predicate, type="logical_or"):
    ufunc = "logical_or"


class LogicalXor(Predicate, type="logical_xor"):
    ufunc = "logical_xor"


class LogicalNot(Op, type="logical_not"):
    def infer(self, x: Spec) -> Spec:
        return x._replace(dtype=np.dtype(bool))

    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.logical_not(x)


class Where(Op, type="where", inputs="Condition X Y"):
    def infer(self, condition: Spec, x: Spec, y: Spec) -> Spec:
        same_dtype(x, y)
        if not (agree(condition.shape, x.shape) and agree(x.shape, y.shape)):
            raise ValueError(f"the shapes differ: {[list(s.shape) for s in (condition, x, y)]}")
        return x

    def compute(self, ctx: Context, condition: Array, x: Array, y: Array) -> Array:
        return ctx.xp.where(condition, x, y)

    def grad(self, ctx: Context, dout: Array, out: Array, condition: Array, *_: Array) -> Array:
        return None, ctx.xp.where(condition, dout, 0), ctx.xp.where(condition, 0, dout)

    def grad_slots(self) -> Sequence[int]:
        return 1, 2
