"""Contractions whose left operand comes from a ReLU, and so is about half zeros.

A tile is then one long row. It loads a vector for each multiplication, which a core can do at
nearly full speed from its first-level cache, and visits only the nonzeros.
"""

from collections.abc import Iterator
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from feedline.executor.native.kernels.block import Block, Sums
from feedline.executor.native.kernels.grid import (
    CORES,
    Span,
    ceil,
    is_,
    locate,
    rounded,
    spans,
    total,
)
from feedline.executor.native.kernels.packing import pack_runs, pack_strided
from feedline.executor.native.kernels.plan import Axes, Plan, count_parts, typical
from feedline.executor.native.kernels.tile import Tile
from feedline.executor.native.launch import SCRATCH_BYTES
from feedline.executor.native.llvm.target import Target
from feedline.executor.native.llvm.values import INT64, Pointer, Value
from feedline.executor.tape.sizes import Int, example

_DEPTH = 64  # of a block, so that a word has a bit for each of a row's numbers
_VECTOR_BYTES = 32  # with wider vectors a panel outgrows that cache, and narrower ones gain little
_MIN_VECTORS, _MAX_VECTORS = 8, 12
_PANELS = 3  # in a block
_MAX_ROWS = 256
_MIN_ROWS, _MIN_ROWS_PREPACKED = 128, 48  # to repay the work on each panel


def suits_skipping(target: Target, dtype: Any, axes: Axes, prepack: bool) -> bool:
    axes = axes.simplified()
    run, columns = axes.depth[-1], axes.columns.size
    if not (target.vector_bytes == _VECTOR_BYTES and isinstance(columns, int)):
        return False
    if len(axes.depth) > 1:  # no block may leave a run
        is_readable = (
            prepack and is_(run.left, 1) and is_(run.size, rounded(example(run.size), _DEPTH))
        )
    else:
        is_readable = is_(run.left, 1) or (len(axes.rows) == 1 and is_(axes.rows[0].left, 1))
    return (
        is_readable
        and columns >= _MIN_VECTORS * target.lanes(dtype)
        and typical(total(axes.depth)) >= _DEPTH
        and typical(total(axes.rows)) >= (_MIN_ROWS_PREPACKED if prepack else _MIN_ROWS)
    )


def skipping_plan(target: Target, dtype: Any, axes: Axes, prepack: bool, may_split: bool) -> Plan:
    rows, columns, lanes = typical(total(axes.rows)), axes.columns.size, target.lanes(dtype)
    vectors = ceil(columns, lanes)
    panels = ceil(vectors, _MAX_VECTORS)
    if vectors >= _MIN_VECTORS * (even := rounded(panels, 2 * _PANELS)):  # for equal chunks
        panels = even
    tile = Tile(1, ceil(vectors, panels), lanes)
    parts = count_parts(target, dtype, axes) if may_split and not prepack else 1
    height, together = min(rows, _MAX_ROWS), min(panels, _PANELS)
    while parts * ceil(rows, height) * ceil(panels, together) < 2 * CORES and together > 1:
        if height >= 2 * _MIN_ROWS_PREPACKED:
            height = ceil(height, 2)
        elif panels // together % 2 or CORES > 2:
            together = 1
        else:
            break
    right = "prepacked" if prepack else "packed"
    sizes = height, together * tile.width, _DEPTH
    return Plan(tile, 1, *sizes, parts, right, False, columns > rows, prepack, skips_zeros=True)


class SkippingBlock(Block):
    def tiles(
        self, left: Pointer, right: Pointer, depth: tuple[Int, Int], results: list[Pointer]
    ) -> Iterator[Sums]:
        f, tile, (start, stop) = self.f, self.cuts.tile, self.rows
        panel_at, _ = self._right(right, depth)
        numbers, count = self._rows(left + self.corner.left, depth), depth[1] - depth[0]
        nonzeros = f.local(np.int64, self.cuts.rows)
        for row in f.range(stop - start):
            found = (numbers + row * _DEPTH).load(_DEPTH).differs(0)
            nonzeros[row] = f.value(f"bitcast {found} to i64", INT64)
        every = f.select(count > 0, f.constant(-1) >> (_DEPTH - count), 0)
        for across in spans(f, *self.columns, self.axes.columns.size, tile.lanes, tile.vectors):
            panel = panel_at(across[0].start)
            needed = f.select(self._is_finite(panel, across, count), 0, every)
            for row in f.range(stop - start):
                (place,) = self._places(start + row)
                self._prefetch(panel, row, [array + place.out for array in results[1:]], across)
                bits = nonzeros[row] & every | needed
                sums = self._multiply(numbers + row * _DEPTH, bits, panel, across)
                yield Sums([place], across, [sums])

    def _prefetch(
        self, panel: Pointer, row: Int, arrays: list[Pointer], across: list[Span]
    ) -> None:
        """Each row fetches its share of the next block, and what its epilogue will read."""
        cuts, line = self.cuts, 2 * self.cuts.tile.lanes
        share = rounded(ceil(cuts.tile.width * _DEPTH, cuts.rows), line)
        for at in range(0, share * cuts.prefetches, line):
            (panel + (cuts.block_size + at + row * share)).prefetch()
        for array in arrays:
            for span in across[::2]:
                (array + span.start).prefetch()

    def _rows(self, left: Pointer, depth: tuple[Int, Int]) -> Pointer:
        """A copy of the block's rows, each in one run."""
        f, (start, stop), step = self.f, self.rows, self.axes.depth[-1].left
        left += locate(depth[0], self.axes.depth).left
        block = (f.scratch + SCRATCH_BYTES // 2).view(left.dtype)

        def line(row: Int) -> Pointer:
            first: Pointer = left + locate(start + row, self.axes.rows).left
            return first

        sizes = stop - start, depth[1] - depth[0]
        if is_(step, 1):
            pack_runs(f, block, 0, _DEPTH, line, *sizes)
        else:
            pack_strided(f, lambda row, k: block + (row * _DEPTH + k), line, *sizes, step, 1)
        return block

    def _is_finite(self, panel: Pointer, across: list[Span], depth: Int) -> Value:
        """Zero times infinity is NaN, so otherwise no zero may be skipped."""
        f, tile = self.f, self.cuts.tile
        sums = [f.variable(f.constant(0, panel.dtype, tile.lanes)) for _ in across]
        for k in f.range(depth):
            for number, each in enumerate(sums):
                each.value += (panel + k * tile.width + number * tile.lanes).load(tile.lanes)
        zeros = reduce(add, (each.value for each in sums)) * 0
        finite: Value = f.across(zeros, add).equals(0)
        return finite

    def _multiply(
        self, row: Pointer, bits: Value, panel: Pointer, across: list[Span]
    ) -> list[Value]:
        f, tile, rest = self.f, self.cuts.tile, self.f.variable(bits)
        sums = [f.variable(f.constant(0, panel.dtype, tile.lanes)) for _ in across]
        with f.while_(lambda: rest.value.differs(0)):
            k = Value(f, f.call("i64", "llvm.cttz.i64", rest.value, f.constant(True, bool)), INT64)
            rest.value &= rest.value - 1
            factor, line = row[k].splat(tile.lanes), panel + k * tile.width
            for number, each in enumerate(sums):
                each.value = f.fma(
                    factor, (line + number * tile.lanes).load(tile.lanes), each.value
                )
        return [each.value for each in sums]
