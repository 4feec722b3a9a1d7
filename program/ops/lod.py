"""Ops that set a LoD, or stand in for one with a mask."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from feedline.program.dtypes import VarType, numpy_dtype
from feedline.program.ops.base import Array, Context, Op, Spec, Table
from feedline.program.ops.sizes import actual_sizes


class LoDReset(Op, type="lod_reset", inputs="X Y?"):
    """X with the LoD of Y, with Y's values as offsets if it has none, or with `target_lod`."""

    target_lod: Sequence[int] = ()
    append: bool = False  # offsets become a level below those of X
    keeps_values: ClassVar[bool] = True

    def infer(self, x: Spec, y: Spec | None) -> Spec:
        if y is None and not self.target_lod:
            raise ValueError("needs either y or target_lod")
        return x._replace(lod_level=(y and y.lod_level) or 1 + x.lod_level * self.append)

    def compute(self, ctx: Context, x: Array, y: Array) -> Array:
        given = np.array(self.target_lod) if y is None else None if ctx.lods[1] else ctx.table(y)
        *outer, offsets = ctx.lods[1] or (*(ctx.lods[0] if self.append else ()), given)
        ctx.out_lod = (*outer, ctx.machine.derive(_checked_offsets, offsets, x.shape[0]))
        return x

    def grad(self, ctx: Context, dout: Array, out: Array, x: Array, y: Array) -> Array:
        return dout

    def grad_slots(self) -> Sequence[int]:
        return (0,)


def _checked_offsets(values: Table, rows: int) -> Table:
    offsets = values.astype(np.int64).ravel()
    if offsets[0] != 0 or offsets[-1] != rows or (np.diff(offsets) < 0).any():
        raise ValueError(f"the offsets must rise from 0 to {rows}, but are {offsets.tolist()}")
    return offsets


class SequenceMask(Op, type="sequence_mask", inputs="X MaxLenTensor?", outputs="Y"):
    """For each length in X, that many ones and then zeros."""

    maxlen: int = -1
    out_dtype: int = VarType.INT64

    def infer(self, x: Spec, maxlen: Spec | None) -> Spec:
        return Spec((*x.shape, self.maxlen), numpy_dtype(self.out_dtype))

    def compute(self, ctx: Context, x: Array, tensor: Array) -> Array:
        (width,) = actual_sizes(ctx, [self.maxlen], tensor)
        if width < 0:
            width = int(ctx.machine.read(x).max(initial=0))
        mask = ctx.xp.arange(width) < x.reshape(*x.shape, 1)
        return mask.astype(numpy_dtype(self.out_dtype))
