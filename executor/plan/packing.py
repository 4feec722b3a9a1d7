"""One flat buffer for all that a step shares between places."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.program.ops.base import Array, Context, Op, Spec
from feedline.program.ops.sparse import SparseRows


class Layout(NamedTuple):
    """The gradients, a weight for each row of the lazy ones, then the statistics."""

    gradients: dict[str, Spec]
    lazy: tuple[str, ...]  # gradients whose optimizer moves only the rows that were used
    statistics: dict[str, Spec]  # state that the forward pass writes, as batch_norm does

    @property
    def names(self) -> tuple[str, ...]:
        return *self.gradients, *self.statistics

    @property
    def averaged(self) -> int:
        """How many elements come before the statistics."""
        rows = sum(self.gradients[name].shape[0] for name in self.lazy)
        return rows + sum(math.prod(spec.shape) for spec in self.gradients.values())


class Pack(Op, inputs="X*"):
    type = "pack_gradients"
    takes_sparse = True
    layout: Layout

    def compute(self, ctx: Context, arrays: list[Any]) -> Array:
        layout, xp = self.layout, ctx.xp
        values = dict(zip(layout.names, arrays, strict=True))
        parts = [
            *(values[name] for name in layout.gradients),
            *(_used_rows(xp, values[name]) for name in layout.lazy),
            *(values[name] for name in layout.statistics),
        ]
        parts = [part.dense(xp) if isinstance(part, SparseRows) else part for part in parts]
        dtype = np.result_type(np.float32, *(part.dtype for part in parts))  # MPI has no float16
        return xp.concatenate([part.reshape(-1).astype(dtype, copy=False) for part in parts])


class Unpack(Op, outputs="Out*"):
    type = "unpack_gradients"
    layout: Layout

    def compute(self, ctx: Context, flat: Array) -> list[Any]:
        layout, end = self.layout, 0

        def cut(shape: Sequence[int], dtype: Any) -> Array:
            nonlocal end
            start, end = end, end + math.prod(shape)
            return flat[start:end].reshape(shape).astype(dtype, copy=False)

        values = {name: cut(spec.shape, spec.dtype) for name, spec in layout.gradients.items()}
        for name in layout.lazy:
            values[name] = _as_sparse(ctx, values[name], cut(values[name].shape[:1], flat.dtype))
        statistics = [cut(spec.shape, spec.dtype) for spec in layout.statistics.values()]
        return [*values.values(), *statistics]


def _used_rows(xp: Any, gradient: Any) -> Array:
    if not isinstance(gradient, SparseRows):
        return xp.ones(gradient.shape[0], np.float32)
    return SparseRows(gradient.rows, xp.ones(gradient.rows.shape, np.float32), gradient.height)


def _as_sparse(ctx: Context, gradient: Array, weights: Array) -> SparseRows:
    """Unused rows hold zeros, so listing them under a used row gives a shape that never varies."""
    height = gradient.shape[0]
    rows = ctx.xp.where(weights > 0, ctx.xp.arange(height), ctx.xp.argmax(weights))
    return SparseRows(rows, gradient, height)
