"""Ops that turn ids into vectors."""

from typing import ClassVar

import numpy as np

from feedline.program.ops.base import (
    Array,
    Context,
    IndexRange,
    Int64,
    Op,
    Shape,
    Spec,
    require_floats,
    require_integers,
)
from feedline.program.ops.bounds import check_indices
from feedline.program.ops.sizes import actual_sizes
from feedline.program.ops.sparse import SparseRows


class IdsOp(Op):
    """Each comes in two types. The older wants a last axis of size 1, and replaces it."""

    replaces_axis: ClassVar[bool] = True

    def shape_for(self, ids: Shape, width: int) -> Shape:
        if not self.replaces_axis:
            return (*ids, width)
        if ids[-1] not in (1, -1):
            raise ValueError(
                f"the ids have shape {list(ids)}, but their last size must be 1. fluid.embedding "
                "and fluid.one_hot take any shape."
            )
        return (*ids[:-1], width)


class LookupTable(IdsOp, type="lookup_table", inputs="W Ids"):
    """Its gradient is SparseRows, whatever `is_sparse` says."""

    padding_idx: Int64 = -1
    is_sparse: bool = False
    remote_prefetch: bool = False  # Paddle sets it with is_sparse; it needs a parameter server

    def infer(self, table: Spec, ids: Spec) -> Spec:
        require_floats(table)
        require_integers(ids, "ids")
        if len(table.shape) != 2:
            raise ValueError(f"size must be [vocabulary, width], not {list(table.shape)}")
        return Spec(self.shape_for(ids.shape, table.shape[1]), table.dtype, ids.lod_level)

    def compute(self, ctx: Context, table: Array, ids: Array) -> Array:
        rows = self._unpadded(ctx, table.take(ids.reshape(-1), 0), ids)
        return rows.reshape(self.shape_for(ids.shape, table.shape[1]))

    def grad(self, ctx: Context, dy: Array, y: Array, table: Array, ids: Array) -> SparseRows:
        values = dy.reshape(ids.size, table.shape[1])
        if not self.is_sparse:  # Paddle's sparse kernel trains the padding row, which is never read
            values = self._unpadded(ctx, values, ids)
        return SparseRows(ids.reshape(-1), values, table.shape[0])

    def _unpadded(self, ctx: Context, rows: Array, ids: Array) -> Array:
        if self.padding_idx == -1:
            return rows
        return ctx.xp.where(ids.reshape(-1, 1) == self.padding_idx, 0, rows)

    def index_range(self, table: Spec, ids: Spec) -> IndexRange:
        return IndexRange(1, table.shape[0])


class LookupTableV2(LookupTable, type="lookup_table_v2"):
    replaces_axis: ClassVar[bool] = False


class OneHot(IdsOp, type="one_hot", inputs="X depth_tensor?"):
    depth: int = 1
    allow_out_of_range: bool = False
    neutral_attrs: ClassVar = {"dtype": (5,)}

    def infer(self, ids: Spec, tensor: Spec | None) -> Spec:
        require_integers(ids, "ids")
        if self.depth < 1 and not tensor:
            raise ValueError(f"depth must be positive, not {self.depth}")
        shape = self.shape_for(ids.shape, -1 if tensor else self.depth)
        return Spec(shape, np.dtype("float32"), ids.lod_level)

    def compute(self, ctx: Context, ids: Array, tensor: Array) -> Array:
        (depth,) = actual_sizes(ctx, [self.depth], tensor)
        if tensor is not None and not self.allow_out_of_range:
            check_indices(ctx, ids, depth, "an id")
        hot = ids.reshape(-1, 1) == ctx.xp.arange(depth)
        return hot.astype("float32").reshape(self.shape_for(ids.shape, depth))

    def index_range(self, ids: Spec, tensor: Spec | None) -> IndexRange | None:
        return None if self.allow_out_of_range or tensor else IndexRange(0, self.depth)


class OneHotV2(OneHot, type="one_hot_v2"):
    replaces_axis: ClassVar[bool] = False
