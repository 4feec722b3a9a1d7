"""A block of a contraction: its operands are packed if need be, and then go through the tiles."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from feedline.executor.native.kernels.grid import (
    Axis,
    Span,
    ceil,
    divisor,
    is_,
    locate,
    merged,
    spans,
    total,
)
from feedline.executor.native.kernels.packing import pack_runs, pack_strided
from feedline.executor.native.kernels.plan import Axes, Plan
from feedline.executor.native.kernels.tile import multiply
from feedline.executor.native.launch import SCRATCH_BYTES, KernelBuilder
from feedline.executor.native.llvm.values import Pointer, Value
from feedline.executor.tape.sizes import Int

_LINE_BYTES = 64


class Sums(NamedTuple):
    """A tile's results, by row and column."""

    rows: list[Axis]
    columns: list[Span]
    values: list[list[Value]]


class Block:
    """Some rows and columns of one layer of the stack."""

    def __init__(
        self,
        f: KernelBuilder,
        axes: Axes,
        cuts: Plan,
        layer: Int,
        rows: tuple[Int, Int],
        columns: tuple[Int, Int],
    ) -> None:
        self.f, self.axes, self.cuts, self.rows, self.columns = f, axes, cuts, rows, columns
        self.corner = locate(layer, axes.stack)

    def tiles(
        self, left: Pointer, right: Pointer, depth: tuple[Int, Int], results: list[Pointer]
    ) -> Iterator[Sums]:
        """A loop over the tiles. Each prefetches its place in `results`, before it is needed."""
        f, tile, (start, stop) = self.f, self.cuts.tile, self.rows
        panel_at, step = self._right(right, depth)
        rows_at, offset = self._left(left + self.corner.left, depth)
        streams, done = self._streams(left, panel_at(self.columns[0]), depth), f.variable(0)
        for row in f.range(start, stop, tile.rows):
            places = self._places(row)
            sources = rows_at(places)
            for across in spans(f, *self.columns, self.axes.columns.size, tile.lanes, tile.vectors):
                panel, steps = panel_at(across[0].start), done.value * self.cuts.depth
                ahead = [(stream + steps * pace, pace) for stream, pace in streams]
                done.value += 1
                for array in results:
                    for place in places:
                        for span in across[:: max(_LINE_BYTES // f.target.vector_bytes, 1)]:
                            (array + place.out + span.start).prefetch()
                padded, count = self.cuts.right != "in place", depth[1] - depth[0]
                sums = multiply(f, sources, offset, panel, step, across, count, padded, ahead)
                yield Sums(places, across, sums)

    def _streams(
        self, left: Pointer, right: Pointer, depth: tuple[Int, Int]
    ) -> list[tuple[Pointer, Int]]:
        """Where the next block's operands start, and a pace at which the tiles will cover them."""
        cuts, step = self.cuts, self.axes.depth[-1]
        tiles = ceil(cuts.rows, cuts.tile.rows) * ceil(cuts.columns, cuts.tile.width)
        if not cuts.prefetches:
            return []
        if cuts.right == "prepacked":
            return [(right + cuts.block_size, ceil(cuts.columns, tiles))]
        following = left + (self.corner.left + locate(depth[1], self.axes.depth).left)
        streams = [(right + cuts.depth * step.right, ceil(step.right, tiles))]
        return streams + [(following, ceil(step.left, tiles))] * (not is_(step.left, 1))

    def _places(self, first: Int) -> list[Axis]:
        """Where a tile's rows are. Those past the end repeat the last, and so do no harm."""
        axes, height, corner = self.axes.rows, self.cuts.tile.rows, self.corner
        if isinstance(axes[-1].size, int) and axes[-1].size % height == 0:
            base, (_, left, _, out) = locate(first, axes), axes[-1]
            found = [(base.left + i * left, base.out + i * out) for i in range(height)]
        else:
            rows = [locate(self.f.min(first + i, self.rows[1] - 1), axes) for i in range(height)]
            found = [(row.left, row.out) for row in rows]
        return [Axis(first + i, left, 0, corner.out + out) for i, (left, out) in enumerate(found)]

    def _right(
        self, right: Pointer, depth: tuple[Int, Int]
    ) -> tuple[Callable[[Int], Pointer], Int]:
        """The panel that starts at a given column, and the distance between its lines."""
        f, axes, cuts, first = self.f, self.axes, self.cuts, self.columns[0]
        if cuts.right == "in place":
            step = axes.depth[-1].right
            corner = right + (self.corner.right + depth[0] * step)
            return lambda column: corner + column, step
        if cuts.right == "prepacked":
            block = right + block_offset(axes, cuts, self.corner.size, first, depth[0])
        else:
            block = f.scratch.view(right.dtype)
            pack_right(f, block, right + self.corner.right, axes, cuts, self.columns, depth)
        return lambda column: block + (column - first) * cuts.lines, cuts.tile.width

    def _left(
        self, left: Pointer, depth: tuple[Int, Int]
    ) -> tuple[Callable[[list[Axis]], list[Pointer]], Callable[[Int], Int]]:
        """Where the rows of a tile start, and how far into them each step of the depth is."""
        f, axes, cuts, (start, stop) = self.f, self.axes.depth, self.cuts, self.rows
        height, count = cuts.tile.rows, depth[1] - depth[0]
        if cuts.packs_left:
            block = (f.scratch + SCRATCH_BYTES // 2).view(left.dtype)

            def line(k: Int) -> Pointer:
                first: Pointer = left + (locate(depth[0] + k, axes).left + start)
                return first

            pack_runs(f, block, cuts.lines * height, height, line, count, stop - start)
            return (
                lambda places: [
                    block + (places[0].size - start) * cuts.lines + i for i in range(height)
                ],
                lambda k: k * height,
            )
        if len(axes) == 1:
            corner = left + depth[0] * axes[0].left
            return lambda places: [corner + p.left for p in places], lambda k: k * axes[0].left
        offsets = f.local(np.int64, cuts.depth)
        run, first, last = axes[-1], *depth
        for outer in f.range(first // divisor(run.size), ceil(last, divisor(run.size))):
            begun, base = outer * run.size, locate(outer, axes[:-1]).left
            for k in f.range(f.max(first, begun), f.min(last, begun + run.size)):
                offsets[k - first] = base + (k - begun) * run.left
        return lambda places: [left + p.left for p in places], offsets.__getitem__


def of_right(axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
    return merged([Axis(axis.size, right=axis.right) for axis in axes])


def block_offset(axes: Axes, cuts: Plan, layer: Int, column: Int, depth: Int) -> Int:
    across, down = ceil(axes.columns.size, cuts.columns), ceil(total(axes.depth), cuts.depth)
    return (
        (layer * across + column // cuts.columns) * down + depth // cuts.depth
    ) * cuts.block_size


def pack_right(
    f: KernelBuilder,
    block: Pointer,
    right: Pointer,
    axes: Axes,
    cuts: Plan,
    columns: tuple[Int, Int],
    depth: tuple[Int, Int],
) -> None:
    lines, stride, width = of_right(axes.depth), axes.columns.right, cuts.tile.width
    corner = right + columns[0] * stride

    def line(k: Int) -> Pointer:
        first: Pointer = corner + locate(depth[0] + k, lines).right
        return first

    sizes = depth[1] - depth[0], columns[1] - columns[0]
    if is_(stride, 1):
        pack_runs(f, block, cuts.lines * width, width, line, *sizes)
    else:
        step = lines[0].right if len(lines) == 1 else None
        pack_strided(f, partial(in_block, block, cuts), line, *sizes, stride, step)


def in_block(block: Pointer, cuts: Plan, k: Int, column: Int) -> Pointer:
    width = cuts.tile.width
    place: Pointer = block + ((column // width * cuts.lines + k) * width + column % width)
    return place
