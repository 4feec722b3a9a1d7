"""The innermost loop of every contraction: a tile of sums that stays in registers.

Each step of the depth loads a few vectors of the right operand, and multiplies them by one number
from each of a few rows of the left. So the left operand may lie anywhere, which is how a
convolution reads its windows in place.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from feedline.executor.native.kernels.grid import Span, ceil
from feedline.executor.native.launch import KernelBuilder
from feedline.executor.native.llvm.target import Target
from feedline.executor.native.llvm.values import Pointer, Value
from feedline.executor.tape.sizes import Int

_MAX_ROWS = 8  # each may need a general register for its address
_MAX_VECTORS = 8
_FMA_LATENCY = 4


class Tile(NamedTuple):
    rows: int
    vectors: int
    lanes: int

    @property
    def width(self) -> int:
        return self.vectors * self.lanes


def choose_tile(target: Target, dtype: Any, rows: int, columns: int, run: int = 0) -> Tile:
    """The quickest on a core that does two loads and two multiply-adds a cycle.

    If rows lie at equal distances only `run` at a time, it helps when no tile leaves a run.
    """
    lanes = target.lanes(dtype)
    needed = max(ceil(columns, lanes), 1)

    def step(height: int, vectors: int) -> float:
        loads = height + vectors
        streamed = vectors * target.vector_bytes / 24  # from the second-level cache
        return max(height * vectors / 2, loads * 0.6, streamed, _FMA_LATENCY) + loads / 16

    def cycles(tile: Tile) -> float:
        panels, rest = divmod(needed, tile.vectors)
        strip = panels * step(*tile[:2]) + (step(tile.rows, rest) if rest else 0)
        return float(ceil(max(rows, 1), tile.rows) * (strip + 0.5 * bool(run % tile.rows)))

    return min(
        (
            Tile(height, vectors, lanes)
            for vectors in range(1, min(needed, _MAX_VECTORS) + 1)
            for height in range(1, _MAX_ROWS + 1)
            if (height + 1) * vectors + 1 <= target.registers
        ),
        key=cycles,
    )


def multiply(
    f: KernelBuilder,
    rows: Sequence[Pointer],
    offset: Callable[[Int], Int],
    panel: Pointer,
    step: Int,
    columns: Sequence[Span],
    depth: Int,
    padded: bool = True,
    ahead: Sequence[tuple[Pointer, Int]] = (),
) -> list[list[Value]]:
    """For each row and column, the sum over k of row[offset(k)] * panel[k * step + column].

    A `padded` panel may be read beyond its last column. `ahead` is memory to prefetch meanwhile:
    where each run starts, and how far to go in each step.
    """
    lanes = columns[0].lanes
    sums = [[f.variable(f.constant(0, panel.dtype, lanes)) for _ in columns] for _ in rows]
    for k in f.range(depth):
        at, line = offset(k), panel + k * step
        vectors = [
            (line + number * lanes).load(lanes, None if padded else span.mask)
            for number, span in enumerate(columns)
        ]
        for start, pace in ahead:
            (start + k * pace).prefetch()
        for row, totals in zip(rows, sums, strict=True):
            factor = row[at].splat(lanes)
            for vector, each in zip(vectors, totals, strict=True):
                each.value = f.fma(factor, vector, each.value)
    return [[each.value for each in totals] for totals in sums]
