"""Ops that read or write elements at positions that another array gives."""

import math
from collections.abc import Sequence
from typing import Any

from feedline.program.ops.base import (
    Array,
    Context,
    IndexRange,
    Op,
    Shape,
    Spec,
    agree,
    require_integers,
)
from feedline.program.ops.bounds import check_indices
from feedline.program.ops.math import same_dtype
from feedline.program.ops.spans import column, take_or
from feedline.program.ops.sparse import sum_rows


def last_writers(xp: Any, height: int, rows: Array) -> Array:
    """For each of `height` rows, the last place at which `rows` names it, or -1."""
    last = xp.full(height, -1, "int32")
    xp.maximum.at(last, rows, xp.arange(rows.size).astype("int32"))
    return last


def _picked_shape(x: Spec, index: Spec) -> Shape:
    require_integers(index, "indices")
    if not 0 < index.shape[-1] <= len(x.shape):
        raise ValueError(
            f"the last size of the indices {list(index.shape)} must be from 1 to {len(x.shape)}"
        )
    return (*index.shape[:-1], *x.shape[index.shape[-1] :]) or (1,)


def _flat_rows(ctx: Context, shape: Shape, index: Array) -> tuple[int, Array]:
    """How many rows the indexed axes have together, and which one each coordinate names."""
    sizes, points, rows = shape[: index.shape[-1]], index.reshape(-1, index.shape[-1]), 0
    for axis, size in enumerate(sizes):
        check_indices(ctx, points[:, axis], size, f"an index on axis {axis}")
        rows = rows * size + points[:, axis].astype("int64", copy=False)
    return math.prod(sizes), rows


class GatherNd(Op, type="gather_nd", inputs="X Index"):
    def infer(self, x: Spec, index: Spec) -> Spec:
        return Spec(_picked_shape(x, index), x.dtype)

    def compute(self, ctx: Context, x: Array, index: Array) -> Array:
        height, rows = ctx.saved = _flat_rows(ctx, x.shape, index)
        rest = x.shape[index.shape[-1] :]
        picked = x.reshape(height, *rest).take(rows, 0)
        return picked.reshape((*index.shape[:-1], *rest) or (1,))

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, index: Array) -> Array:
        height, rows = ctx.saved
        dy = dy.reshape(rows.size, *x.shape[index.shape[-1] :])
        return sum_rows(ctx.xp, height, rows, dy).reshape(x.shape)


class ScatterNdAdd(Op, type="scatter_nd_add", inputs="X Index Updates"):
    def infer(self, x: Spec, index: Spec, updates: Spec) -> Spec:
        same_dtype(x, updates)
        if not agree(updates.shape, wanted := _picked_shape(x, index)):
            raise ValueError(f"updates must have shape {list(wanted)}, not {list(updates.shape)}")
        return Spec(x.shape, x.dtype)

    def compute(self, ctx: Context, x: Array, index: Array, updates: Array) -> Array:
        height, rows = ctx.saved = _flat_rows(ctx, x.shape, index)
        updates = updates.reshape(rows.size, *x.shape[index.shape[-1] :])
        return x + sum_rows(ctx.xp, height, rows, updates).reshape(x.shape)

    def grad(
        self, ctx: Context, dy: Array, y: Array, x: Array, index: Array, updates: Array
    ) -> Array:
        height, rows = ctx.saved
        return dy, None, dy.reshape(height, -1).take(rows, 0).reshape(updates.shape)


class Scatter(Op, type="scatter", inputs="X Ids Updates"):
    """Replaces rows. A row that is named twice gets the last update, or else the sum."""

    overwrite: bool = True

    def infer(self, x: Spec, ids: Spec, updates: Spec) -> Spec:
        same_dtype(x, updates)
        require_integers(ids, "indices")
        if ids.shape[1:] not in ((), (1,)) or not agree(updates.shape, ids.shape[:1] + x.shape[1:]):
            raise ValueError(
                f"needs N indices and N rows like those of {list(x.shape)}, not "
                f"{list(ids.shape)} and {list(updates.shape)}"
            )
        return Spec(x.shape, x.dtype)

    def compute(self, ctx: Context, x: Array, ids: Array, updates: Array) -> Array:
        xp, rows = ctx.xp, ids.reshape(-1)
        last = last_writers(xp, x.shape[0], rows)
        ctx.saved = kept = column(last < 0, x)
        if self.overwrite:
            return xp.where(kept, x, take_or(xp, updates, last))
        return xp.where(kept, x, sum_rows(xp, x.shape[0], rows, updates))

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, ids: Array, _: Array) -> Array:
        return dy * ctx.saved, None, dy.take(ids.reshape(-1), 0)

    def index_range(self, x: Spec, ids: Spec, updates: Spec) -> IndexRange:
        return IndexRange(1, x.shape[0])


class IndexSample(Op, type="index_sample", inputs="X Index"):
    """From each row of X, the columns that the same row of Index names."""

    def infer(self, x: Spec, index: Spec) -> Spec:
        require_integers(index, "indices")
        if len(x.shape) != 2 or not agree(index.shape, (x.shape[0], -1)):
            raise ValueError(f"cannot pair the rows of {list(x.shape)} and {list(index.shape)}")
        return x.like(index.shape)

    def compute(self, ctx: Context, x: Array, index: Array) -> Array:
        ctx.saved = ctx.xp.arange(x.shape[0])[:, None] * x.shape[1] + index
        return x.reshape(-1).take(ctx.saved)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, index: Array) -> Array:
        return sum_rows(ctx.xp, x.size, ctx.saved.reshape(-1), dy.reshape(-1)).reshape(x.shape)

    def index_range(self, x: Spec, index: Spec) -> IndexRange:
        return IndexRange(1, x.shape[1])


class Multiplex(Op, type="multiplex", inputs="Ids X*"):
    """Each row from the input that its id names."""

    def infer(self, ids: Spec, xs: Sequence[Spec]) -> Spec:
        require_integers(ids, "indices")
        same_dtype(*xs)
        first = xs[0].shape
        if not (agree(ids.shape, (first[0], 1)) and all(agree(x.shape, first) for x in xs)):
            raise ValueError("needs inputs of one shape [N, ...] and indices of shape [N, 1]")
        return Spec(first, xs[0].dtype)

    def compute(self, ctx: Context, ids: Array, xs: Sequence[Array]) -> Array:
        ctx.saved, y = column(ids.reshape(-1), xs[0]), xs[0]
        for number, x in enumerate(xs[1:], 1):
            y = ctx.xp.where(ctx.saved == number, x, y)
        return y

    def grad(self, ctx: Context, dy: Array, y: Array, ids: Array, xs: Sequence[Array]) -> Array:
        return None, [dy * (ctx.saved == number) for number in range(len(xs))]

    def index_range(self, ids: Spec, xs: Sequence[Spec]) -> IndexRange:
        return IndexRange(0, len(xs))
