"""How a contraction is cut: into chunks for threads, blocks for caches and tiles for registers."""

from typing import Any, NamedTuple

from feedline.executor.native.kernels.grid import CORES, Axis, ceil, is_, merged, rounded, total
from feedline.executor.native.kernels.tile import Tile, choose_tile
from feedline.executor.native.llvm.target import Target
from feedline.executor.tape.sizes import Int, example

CHUNK_WORK = 80_000  # multiply-adds of vectors, about 15 microseconds
_MAX_ROWS, _MAX_COLUMNS, _MAX_DEPTH = 256, 512, 512
_BLOCK_VECTORS = 4096  # of the right operand: a quarter of the second-level cache of its day
_PART_DEPTH, _MAX_PARTS, _PARTS_SIZE = 512, 32, 1 << 18
_NEAR_BYTES = 256  # lines of an operand that are no further apart do not crowd a cache's sets


class Axes(NamedTuple):
    """out[stack, row, column] = the sum over depth of left[stack, row, depth] * right[...].

    The columns of `out` are adjacent.
    """

    stack: tuple[Axis, ...]
    rows: tuple[Axis, ...]
    depth: tuple[Axis, ...]
    columns: Axis

    def simplified(self) -> "Axes":
        return Axes(merged(self.stack), merged(self.rows), merged(self.depth), self.columns)


class Plan(NamedTuple):
    tile: Tile
    stack: int  # these three are the most that a chunk takes
    rows: int
    columns: int
    depth: int  # the most in one block
    parts: int  # of the depth, each with a result of its own
    right: str  # "in place", "packed" in each chunk, or "prepacked" by another kernel
    packs_left: bool
    columns_first: bool  # so that neighbouring chunks share columns, and not rows
    prefetches: bool

    @property
    def block_size(self) -> int:
        return self.columns * self.depth


def plan(
    target: Target, dtype: Any, axes: Axes, prepack: bool = False, may_split: bool = True
) -> Plan:
    """Run-time sizes are planned for by their examples. The plan is right for any others too."""
    stack, rows, depth = (max(typical(total(each)), 1) for each in axes[:3])
    columns, inner = max(typical(axes.columns.size), 1), axes.rows[-1]
    run = inner.size if len(axes.rows) > 1 and isinstance(inner.size, int) else 0
    tile = choose_tile(target, dtype, rows, columns, run)
    parts = min(depth // _PART_DEPTH, _MAX_PARTS, _PARTS_SIZE // (stack * rows * columns))
    parts = 1 << parts.bit_length() - 1 if parts > 1 and may_split and not prepack else 1
    fixed_depth = isinstance(total(axes.depth), int)
    depth = ceil(depth, parts)
    deepest = _MAX_DEPTH if is_(axes.depth[-1].left, 1) else _MAX_DEPTH // 2
    block_depth = ceil(depth, ceil(depth, deepest)) if fixed_depth else deepest

    def is_near(stride: Int) -> bool:
        return bool(abs(example(stride)) * dtype.itemsize <= _NEAR_BYTES)

    lines = merged([Axis(axis.size, right=axis.right) for axis in axes.depth])
    in_place = is_(axes.columns.right, 1) and len(lines) == 1
    in_place = in_place and (rows <= 2 * tile.rows or is_near(lines[0].right))
    right = "prepacked" if prepack else "in place" if in_place else "packed"
    packs_left = len(axes.rows) == 1 and is_(inner.left, 1) and not is_near(axes.depth[-1].left)
    packs_left = packs_left and columns > 2 * tile.width and rows > 1

    widest = min(_BLOCK_VECTORS * tile.lanes // min(block_depth, depth), _MAX_COLUMNS)
    row_cuts, column_cuts = ceil(rows, _MAX_ROWS), ceil(columns, max(widest, tile.width))
    work = rows * depth * ceil(columns, tile.lanes)
    wanted = min(stack * parts * work // CHUNK_WORK, 4 * CORES)
    # Each cut of the rows reads the right operand again, and each cut of the columns the left.
    small_right = right != "packed" and column_cuts == 1 and depth == block_depth
    right_cost, left_cost = 0.1 if small_right else 2, 2 if packs_left else 1
    while stack * parts * row_cuts * column_cuts < wanted:
        height, width = rows / row_cuts, columns / column_cuts
        if width >= 1.5 * tile.width and left_cost * height < right_cost * width:
            column_cuts *= 2
        elif height >= 2 * tile.rows:
            row_cuts *= 2
        else:
            break
    most_rows = rounded(ceil(rows, row_cuts), tile.rows)
    if row_cuts == 1 and not isinstance(total(axes.rows), int):
        most_rows = rounded(_MAX_ROWS, tile.rows)
    return Plan(
        tile,
        max(1, min(CHUNK_WORK // work, stack)),
        most_rows,
        rounded(ceil(columns, column_cuts), tile.width),
        block_depth,
        parts,
        right,
        packs_left,
        columns > rows,
        prepack and depth * columns > 4 * _BLOCK_VECTORS * tile.lanes,
    )


def typical(size: Int) -> int:
    """Examples are rounded, so that like ones share a kernel and none gets an odd tile."""
    if isinstance(size, int):
        return size
    return int(rounded(1 << (max(example(size), 1) - 1).bit_length(), 24))
