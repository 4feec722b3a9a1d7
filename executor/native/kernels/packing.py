"""Copies a block of an operand into panels, which a tile then reads from start to end."""

from collections.abc import Callable, Sequence

from feedline.executor.native.kernels.grid import is_
from feedline.executor.native.launch import KernelBuilder
from feedline.executor.native.llvm.values import Pointer, Value
from feedline.executor.tape.sizes import Int

_LINES_AHEAD, _CACHE_LINE = 8, 64
_SHUFFLE_BYTES = 16  # shuffles are cheap within this much of a vector


def pack_runs(
    f: KernelBuilder,
    panels: Pointer,
    pitch: int,
    width: int,
    line: Callable[[Int], Pointer],
    depth: Int,
    columns: Int,
) -> None:
    """panels[c // width * pitch + k * width + c % width] = line(k)[c]."""
    lanes = 1 << (width - 1).bit_length()
    whole, rest = columns // width, columns % width
    mask = f.mask(rest, max(lanes, 2))
    for k in f.range(depth):
        source, target = line(k), panels + k * width
        later = line(k + _LINES_AHEAD)
        for at in f.range(0, columns, _CACHE_LINE // panels.dtype.itemsize):
            (later + at).prefetch()
        for panel in f.range(whole):
            (target + panel * pitch).store((source + panel * width).load(width))
        with f.when(rest > 0):
            last = (source + whole * width).load(max(lanes, 2), mask)
            (target + whole * pitch).store(last.shuffle(range(width)))


def pack_strided(
    f: KernelBuilder,
    place: Callable[[Int, Int], Pointer],
    line: Callable[[Int], Pointer],
    depth: Int,
    columns: Int,
    stride: Int,
    line_step: Int | None,
) -> None:
    """place(k, c)[0] = line(k)[c * stride], in whole vectors. The last column fills the last one.

    If each line is one element on from the one before, this is a transposition.
    """
    dtype = line(0).dtype
    lanes, side = f.target.lanes(dtype), _SHUFFLE_BYTES // dtype.itemsize
    transposed = depth - depth % side if is_(line_step, 1) else 0
    for first in f.range(0, columns, lanes):
        starts = [f.min(first + lane, columns - 1) * stride for lane in range(lanes)]
        for k in f.range(0, transposed, side):
            source = line(k)
            pieces = [(source + start).load(side) for start in starts]
            square = [_joined(pieces[row::side]) for row in range(side)]
            for row, vector in enumerate(_transposed(square)):
                place(k + row, first).store(vector)
        for k in f.range(transposed, depth):
            source, vector = line(k), f.constant(0, dtype, lanes)
            for lane, start in enumerate(starts):
                vector = vector.with_lane(lane, source[start])
            place(k, first).store(vector)


def _joined(pieces: Sequence[Value]) -> Value:
    if len(pieces) == 1:
        return pieces[0]
    low, high = _joined(pieces[: len(pieces) // 2]), _joined(pieces[len(pieces) // 2 :])
    return low.shuffle(range(2 * low.lanes), high)


def _transposed(rows: list[Value]) -> list[Value]:
    """Transposes each of the squares that lie side by side in these vectors."""
    side, lanes = len(rows), rows[0].lanes
    halves = [
        [at - at % side + half + at % side // 2 + at % 2 * lanes for at in range(lanes)]
        for half in (0, side // 2)
    ]
    for _ in range(side.bit_length() - 1):
        pairs = zip(rows[: side // 2], rows[side // 2 :], strict=True)
        rows = [low.shuffle(picks, high) for low, high in pairs for picks in halves]
    return rows
