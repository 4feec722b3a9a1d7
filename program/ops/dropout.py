"""Dropout."""

import numpy as np

from feedline.program.ops.base import Array, Context, Op, Spec, require_floats
from feedline.program.ops.draws import SeededDraws

_MODES = "downgrade_in_infer", "upscale_in_train"


def _seeded_mask(seed: int, probability: float, size: int) -> Array:
    return SeededDraws(seed).random(size) >= probability


class Dropout(Op, type="dropout", outputs="Out Mask"):
    dropout_prob: float = 0.5
    is_test: bool = False
    fix_seed: bool = False
    seed: int = 0
    dropout_implementation: str = "downgrade_in_infer"

    def infer(self, x: Spec) -> tuple[Spec, Spec]:
        require_floats(x)
        if not 0 <= self.dropout_prob <= 1:
            raise ValueError(f"dropout_prob must be from 0 to 1, not {self.dropout_prob}")
        if self.dropout_implementation not in _MODES:
            raise ValueError(f"dropout_implementation must be {' or '.join(map(repr, _MODES))}")
        return x, Spec(x.shape, np.dtype("uint8"))

    def compute(self, ctx: Context, x: Array) -> Array:
        if self.is_test:
            kept = ctx.xp.ones(x.shape, bool)
        elif self.fix_seed:
            mask = ctx.machine.derive(_seeded_mask, self.seed, self.dropout_prob, x.size)
            kept = ctx.machine.constant(mask).reshape(x.shape)
        else:
            kept = ctx.machine.uniform(x.shape) >= self.dropout_prob
        ctx.saved = kept
        return self._thinned(x, kept), kept.astype("uint8")

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array) -> Array:
        return self._thinned(dy, ctx.saved)

    def _thinned(self, x: Array, kept: Array) -> Array:
        share, upscale = 1 - self.dropout_prob, self.dropout_implementation == "upscale_in_train"
        if self.is_test:
            return x if upscale else x * share
        return x * kept * (1 / share) if upscale and share else x * kept
