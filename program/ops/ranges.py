"""Ops that make regular patterns of numbers."""

import math

import numpy as np

from feedline.program.dtypes import VarType, numpy_dtype
from feedline.program.ops.base import Array, Context, Int64, Op, Spec, Table
from feedline.program.ops.math import same_dtype


class Range(Op, type="range", inputs="Start End Step"):
    def infer(self, start: Spec, end: Spec, step: Spec) -> Spec:
        same_dtype(start, end, step)
        return Spec((-1,), start.dtype)

    def compute(self, ctx: Context, *bounds: Array) -> Array:
        return ctx.machine.constant(ctx.machine.derive(_range, *map(ctx.table, bounds)))


def _range(*bounds: Table) -> Table:
    start, end, step = (bound.reshape(()) for bound in bounds)
    if step == 0 or (end - start) * np.sign(step) < 0:
        raise ValueError(f"a step of {step} does not lead from {start} to {end}")
    return (start + np.arange(math.ceil((end - start) / step)) * step).astype(start.dtype)


class Linspace(Op, type="linspace", inputs="Start Stop Num"):
    def infer(self, start: Spec, stop: Spec, count: Spec) -> Spec:
        same_dtype(start, stop)
        return Spec((-1,), start.dtype)

    def compute(self, ctx: Context, start: Array, stop: Array, tensor: Array) -> Array:
        (count,) = ctx.integers(tensor)
        if count < 1:
            raise ValueError(f"num must be positive, not {count}")
        shares = ctx.xp.arange(count).astype("float64") / max(count - 1, 1)
        return (start + (stop - start) * shares).astype(start.dtype)


class Eye(Op, type="eye", inputs=""):
    num_rows: Int64 = 1
    num_columns: Int64 = -1
    dtype: int = VarType.FP32

    def infer(self) -> Spec:
        shape = self.num_rows, self.num_rows if self.num_columns == -1 else self.num_columns
        if min(shape) < 0:
            raise ValueError(f"the sizes cannot be negative, but are {list(shape)}")
        return Spec(shape, numpy_dtype(self.dtype))

    def compute(self, ctx: Context) -> Array:
        spec = self.infer()
        return (_diagonals(ctx, *spec.shape) == 0).astype(spec.dtype)


def _diagonals(ctx: Context, rows: int, columns: int) -> Array:
    """For each element of a matrix, how far it is above the main diagonal."""
    return ctx.xp.arange(columns) - ctx.xp.arange(rows)[:, None]


class Diag(Op, type="diag", inputs="Diagonal"):
    def infer(self, x: Spec) -> Spec:
        if len(x.shape) != 1:
            raise ValueError(f"the diagonal must have one dimension, not shape {list(x.shape)}")
        return Spec(x.shape * 2, x.dtype)

    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.where(_diagonals(ctx, x.size, x.size) == 0, x, 0)


class Triangle(Op, type="tril_triu"):
    diagonal: int = 0
    lower: bool = True

    def infer(self, x: Spec) -> Spec:
        if len(x.shape) < 2:
            raise ValueError(f"the input must be a matrix or a stack of them, not {list(x.shape)}")
        return x

    def compute(self, ctx: Context, x: Array) -> Array:
        above = _diagonals(ctx, *x.shape[-2:]) - self.diagonal
        return ctx.xp.where(above <= 0 if self.lower else above >= 0, x, 0)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return self.compute(ctx, dy)


class SizeOf(Op, type="size", inputs="Input"):
    def infer(self, x: Spec) -> Spec:
        return Spec((1,), np.dtype("int64"))

    def compute(self, ctx: Context, x: Array) -> Array:
        return ctx.xp.full((1,), x.size, "int64")
