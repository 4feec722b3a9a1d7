"""Shuffling the rows of a batch."""

import numpy as np

from feedline.program.ops.base import (
    Array,
    Context,
    Op,
    Spec,
    require_integers,
)
from feedline.program.ops.sparse import sum_rows

_INT64 = np.dtype("int64")
_PRIME = 2**31 - 1


class ShuffleBatch(Op, type="shuffle_batch", inputs="X Seed", outputs="Out ShuffleIdx SeedOut"):
    """Shuffles the rows along the last axis, in an order that follows from the seed."""

    startup_seed: int = 0

    def infer(self, x: Spec, seed: Spec) -> tuple[Spec, Spec, Spec]:
        require_integers(seed, "seeds")
        return x, Spec((-1,), _INT64), seed

    def compute(self, ctx: Context, x: Array, seed: Array) -> Array:
        rows, seed = x.reshape(-1, x.shape[-1]), (seed % _PRIME * 48271 + 1) % _PRIME
        keys = ctx.xp.arange(rows.shape[0]) * 16807 + seed
        for _ in range(3):  # squaring scatters the keys, and needs no generator
            keys = (keys % _PRIME) * (keys % _PRIME) + seed
        ctx.saved = ctx.xp.argsort(keys % _PRIME, kind="stable")
        return rows.take(ctx.saved, 0).reshape(x.shape), ctx.saved, seed

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, seed: Array) -> Array:
        rows = dy.reshape(-1, x.shape[-1])
        return sum_rows(ctx.xp, rows.shape[0], ctx.saved, rows).reshape(x.shape)
