"""How a contraction is cut: into chunks for threads, blocks for caches and tiles for registers."""

from typing import Any, NamedTuple

from feedline.executor.native.kernels.grid import (
    CORES,
    Axis,
    ceil,
    is_,
    merged,
    power_of_two,
    rounded,
    total,
)
from feedline.executor.native.kernels.tile import Tile, choose_tile
from feedline.executor.native.llvm.target import Target
from feedline.executor.tape.sizes import Int, example

CHUNK_WORK = 80_000  # multiply-adds of vectors, about 15 microseconds
_STORE_WORK = 8  # what storing a vector of results costs, in those
_MAX_ROWS, _MAX_COLUMNS, _MAX_DEPTH = 256, 512, 512
_BLOCK_VECTORS = 4096  # of the right operand: a quarter of a second-level cache, or less
_PART_DEPTH, _MAX_PARTS, _PARTS_SIZE = 512, 32, 1 << 18
_WEIGHT_ROWS, _SHORT_DEPTH = 96, 64
_CROWDING_BYTES = 1024  # lines that are a multiple of this apart share a few sets of a cache
_NEAR_BYTES = 256  # lines of an operand that are no further apart are read where they are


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
    prefetches: bool  # the next block, while it works on this one
    skips_zeros: bool = False

    @property
    def lines(self) -> int:
        """Of a packed panel. With the spare ones, panels start in different sets of a cache."""
        return self.depth + (0 if self.right == "prepacked" else 4)

    @property
    def block_size(self) -> int:
        return self.columns * self.lines


def plan(
    target: Target,
    dtype: Any,
    axes: Axes,
    prepack: bool = False,
    may_split: bool = True,
    whole: bool = False,
) -> Plan:
    """Run-time sizes are planned for by their examples. The plan is right for any others too.

    With `whole`, the caller makes its own chunks, so blocks are cut only for the caches.
    """
    stack, rows, depth = (max(typical(total(each)), 1) for each in axes[:3])
    columns, inner = max(typical(axes.columns.size), 1), axes.rows[-1]
    run = inner.size if len(axes.rows) > 1 and isinstance(inner.size, int) else 0
    tile = choose_tile(target, dtype, rows, columns, run)
    parts = count_parts(target, dtype, axes) if may_split and not prepack else 1
    lines = merged([Axis(axis.size, right=axis.right) for axis in axes.depth])
    is_near = abs(example(lines[0].right)) * dtype.itemsize <= _NEAR_BYTES
    in_place = is_(axes.columns.right, 1) and len(lines) == 1 and (is_near or rows <= 2 * tile.rows)
    right = "prepacked" if prepack else "in place" if in_place else "packed"
    step = axes.depth[-1].left
    packs_left = len(axes.rows) == 1 and is_(inner.left, 1) and columns > 2 * tile.width
    packs_left = packs_left and not whole  # whose rows might not fit in the scratch
    packs_left = packs_left and example(step) * dtype.itemsize % _CROWDING_BYTES == 0
    if is_(step, 1) and (prepack or len(axes.depth) == 1):
        deepest = _MAX_DEPTH
    else:  # each step is a cache line of its own, which the next rows will need too
        deepest = _SHORT_DEPTH * (1 + packs_left)
    depth = ceil(depth, parts)
    is_fixed = isinstance(total(axes.depth), int)
    block_depth = ceil(depth, ceil(depth, deepest)) if is_fixed else deepest

    widest = min(_BLOCK_VECTORS * tile.lanes // min(block_depth, depth), _MAX_COLUMNS)
    work = rows * (depth + _STORE_WORK) * ceil(columns, tile.lanes)
    tallest = _MAX_ROWS if packs_left else max(_MAX_ROWS, CHUNK_WORK * rows // work)
    row_cuts, column_cuts = ceil(rows, tallest), ceil(columns, max(widest, tile.width))
    wanted = min(stack * parts * work // CHUNK_WORK, (4 if parts == 1 else 1) * CORES)
    # Each cut of the rows reads the right operand again, and each cut of the columns the left.
    small_right = right != "packed" and column_cuts == 1 and depth == block_depth
    right_cost, left_cost = 0.1 if small_right else 2, 2 if packs_left else 1
    while not whole and stack * parts * row_cuts * column_cuts < wanted:
        height, width = rows / row_cuts, columns / column_cuts
        if width >= 1.5 * tile.width and left_cost * height < right_cost * width:
            column_cuts *= 2
        elif height >= 2 * tile.rows:
            row_cuts *= 2
        else:
            break
    most_rows = rounded(ceil(rows, row_cuts), tile.rows)
    if row_cuts == 1 and not isinstance(total(axes.rows), int):
        most_rows = rounded(tallest, tile.rows)
    if prepack:
        prefetches = depth * columns > 4 * _BLOCK_VECTORS * tile.lanes
    else:
        prefetches = in_place and is_near and depth > block_depth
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
        prefetches,
    )


def count_parts(target: Target, dtype: Any, axes: Axes) -> int:
    """Into how many pieces to cut the depth. That pays where the result is small beside it."""
    stack, rows, depth = (max(typical(total(each)), 1) for each in axes[:3])
    columns = max(typical(axes.columns.size), 1)
    parts = depth // _PART_DEPTH
    if is_(axes.columns.right, 1) and is_(axes.depth[-1].left, 1):
        # Whole rows of weights are read fastest, and on the core that last updated them.
        work = rows * depth * ceil(columns, target.lanes(dtype))
        parts = min(depth // max(_WEIGHT_ROWS, rows * 3 // 2), work // CHUNK_WORK)
    return power_of_two(min(parts, _MAX_PARTS, _PARTS_SIZE // (stack * rows * columns)))


def typical(size: Int) -> int:
    """Examples are rounded, so that like ones share a kernel and none gets an odd tile."""
    if isinstance(size, int):
        return size
    return int(rounded(1 << (max(example(size), 1) - 1).bit_length(), 24))
