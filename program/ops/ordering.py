"""Ops that sort, search or add up along an axis."""

from typing import Any, ClassVar

import numpy as np

from feedline.program.dtypes import VarType, numpy_dtype
from feedline.program.ops.base import Array, Context, Op, Spec, normal_axis
from feedline.program.ops.shapes import along

_INT64 = np.dtype("int64")
_BLOCK = 128


def largest(xp: Any, x: Array, k: int) -> Array:
    """The positions of the k largest values of the last axis, falling. Of equals, the first wins.

    They lie in the k blocks with the largest maxima, so a whole vocabulary is never sorted.
    """
    *outer, size = x.shape
    if type(size) is not int or type(k) is not int or size < 64 * k or x.dtype.kind != "f":
        return xp.argsort(-x, -1, kind="stable")[..., :k]
    width = _BLOCK if size >= 16 * _BLOCK * k else 8
    count = size // width
    blocks = x[..., : count * width].reshape(*outer, count, width)
    maxima = xp.where(blocks == blocks, blocks, -np.inf).max(-1)  # NaN comes last
    starts = xp.sort(largest(xp, maxima, k), -1) * width
    inside = (starts[..., None] + xp.arange(width)).reshape(*outer, k * width)
    rest = xp.broadcast_to(xp.arange(count * width, size), (*outer, size % width))
    places = xp.concatenate([inside, rest], -1)
    return xp.take_along_axis(places, largest(xp, xp.take_along_axis(x, places, -1), k), -1)


class ArgSort(Op, type="argsort", outputs="Out Indices"):
    axis: int = -1
    descending: bool = False

    def infer(self, x: Spec) -> tuple[Spec, Spec]:
        normal_axis(self.axis, len(x.shape))
        return x, x._replace(dtype=_INT64)

    def compute(self, ctx: Context, x: Array) -> Array:
        ctx.saved = ctx.xp.argsort(-x if self.descending else x, self.axis, kind="stable")
        return ctx.xp.take_along_axis(x, ctx.saved, self.axis), ctx.saved

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return ctx.xp.take_along_axis(dy, ctx.xp.argsort(ctx.saved, self.axis), self.axis)


class CumSum(Op, type="cumsum"):
    axis: int = -1
    exclusive: bool = False
    reverse: bool = False
    neutral_attrs: ClassVar = {"flatten": (False,)}

    def infer(self, x: Spec) -> Spec:
        normal_axis(self.axis, len(x.shape))
        return x

    def compute(self, ctx: Context, x: Array) -> Array:
        return self._sums(ctx, x, self.reverse)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return self._sums(ctx, dy, not self.reverse)

    def _sums(self, ctx: Context, x: Array, reverse: bool) -> Array:
        axis = self.axis % x.ndim
        order = along(axis, slice(None, None, -1 if reverse else 1))
        sums = ctx.xp.cumsum(x[order], axis).astype(x.dtype, copy=False)
        if not self.exclusive:
            return sums[order]
        before = ctx.xp.zeros(x.shape, x.dtype)
        before[along(axis, slice(1, None))] = sums[along(axis, slice(None, -1))]
        return before[order]


class WhereIndex(Op, type="where_index", inputs="Condition"):
    """The coordinates of the elements that are true."""

    needs_host = "its number of rows depends on values"

    def infer(self, condition: Spec) -> Spec:
        return Spec((-1, len(condition.shape)), _INT64)

    def compute(self, ctx: Context, condition: Array) -> Array:
        return ctx.machine.constant(np.argwhere(ctx.machine.read(condition)).copy())


class Unique(Op, type="unique", outputs="Out Index"):
    """The values in the order in which they first occur, and where each element is among them."""

    dtype: int = VarType.INT32
    needs_host = "its number of rows depends on values"

    def infer(self, x: Spec) -> tuple[Spec, ...]:
        if len(x.shape) != 1:
            raise ValueError(f"the input must have one dimension, not shape {list(x.shape)}")
        dtype = numpy_dtype(self.dtype)
        return (Spec((-1,), x.dtype), Spec(x.shape, dtype), Spec((-1,), dtype))[: len(self.outputs)]

    def compute(self, ctx: Context, x: Array) -> Any:
        values, firsts, places, counts = np.unique_all(ctx.machine.read(x))
        order, dtype = firsts.argsort(), numpy_dtype(self.dtype)
        results = values[order], order.argsort()[places].astype(dtype), counts[order].astype(dtype)
        return tuple(map(ctx.machine.constant, results[: len(self.outputs)]))


class UniqueWithCounts(Unique, type="unique_with_counts", outputs="Out Index Count"):
    pass
