"""Picks and joins a batch's entries: its outermost sequences, or its rows if it has no LoD."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from feedline.program.ops.base import Array, Context, LoD, Table
from feedline.program.ops.shapes import joined_lod, pieces
from feedline.program.ops.spans import Offsets, offsets_of
from feedline.program.ops.sparse import sum_rows
from feedline.program.ops.values import Value, array_of, lod_of, with_lod


class Pick(NamedTuple):
    """Some entries of a batch of `height` rows."""

    rows: Table
    lod: LoD
    height: int

    @classmethod
    def of(cls, lod: LoD, height: int, chosen: Table) -> "Pick":
        levels = []
        for offsets in lod:
            levels.append(offsets_of(offsets[chosen + 1] - offsets[chosen]))
            new = Offsets(levels[-1])
            chosen = offsets[chosen][new.owners] + new.steps
        return cls(chosen, tuple(levels), height)

    def take(self, ctx: Context, x: Array) -> Value:
        return with_lod(x.take(ctx.machine.constant(self.rows), 0), self.lod)

    def spread(self, ctx: Context, dy: Array) -> Array:
        """The gradient of `take`."""
        return sum_rows(ctx.xp, self.height, ctx.machine.constant(self.rows), dy)


def count(x: Array, lod: LoD) -> int:
    return len(lod[0]) - 1 if lod else int(x.shape[0])


class Shuffle(NamedTuple):
    """Batches laid end to end, whose entries then go to the given places."""

    heights: list[int]
    pick: Pick

    @classmethod
    def run(cls, ctx: Context, parts: Sequence[Value], places: Table) -> tuple[Value, "Shuffle"]:
        arrays = [array_of(ctx.machine, part) for part in parts]
        whole, lod = ctx.xp.concatenate(arrays), joined_lod(ctx, list(map(lod_of, parts)))
        if count(whole, lod) != len(places):
            raise ValueError(f"the parts have {count(whole, lod)} entries for {len(places)} places")
        pick = Pick.of(lod, whole.shape[0], np.argsort(places))
        return pick.take(ctx, whole), cls([array.shape[0] for array in arrays], pick)

    def gradients(self, ctx: Context, dy: Array) -> list[Array]:
        return pieces(self.pick.spread(ctx, dy), self.heights, 0)
