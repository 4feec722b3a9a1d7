"""What an instruction costs, roughly, and how to cut a costly one into a piece per lane."""

from dataclasses import replace
from itertools import pairwise

from feedline.executor.cpu.lowering import Dot
from feedline.executor.tape.ir import Instruction, Map, Matmul, Reduce, View

# In microseconds, on one core. Only their proportions matter.
_CALL = 1.0
_PER_BYTE = 1 / 40_000
_PER_FLOP = 1 / 70_000
_PER_ELEMENT = {"exp": 1e-3, "log": 1.5e-3, "power": 4e-3, "sqrt": 3e-4, "tanh": 3e-3}
_MIN_PIECE = 8.0  # shorter calls spend more on handing the GIL over than they gain


def cost(step: Instruction) -> float:
    views = [*step.reads, *step.writes]
    time = _CALL + _PER_BYTE * sum(_bytes(view) for view in views)
    if isinstance(step, Matmul):
        return time + _PER_FLOP * 2 * step.out.size * step.args[0].shape[-1]  # type: ignore[no-any-return]
    return time + _PER_ELEMENT.get(step.name, 0) * views[-1].size  # type: ignore[no-any-return]


def _bytes(view: View) -> int:
    low, high = view.extent
    return min(high - low, view.size * view.dtype.itemsize)  # type: ignore[no-any-return]


def split(step: Instruction, lanes: int) -> list[list[Instruction]]:
    """Independent pieces, a list per lane used.

    Cuts go across the outermost axis in memory, so that from one instruction to the next a lane
    keeps to the same part of the data: the part in its own cache, for which it need not wait.
    """
    count = min(lanes, int(cost(step) / _MIN_PIECE))
    if count < 2 or not isinstance(step, Map | Reduce | Dot | Matmul):
        return [[step]]
    if isinstance(step, Matmul):
        return _split_product(step, count)
    out = step.out
    axes = [axis for axis in out.order if out.shape[axis] >= count]
    even = [axis for axis in axes if out.shape[axis] % count == 0 or out.shape[axis] > 3 * count]
    if not axes:
        return [[step]]
    axis = (even or axes)[0]
    return [[_part(step, axis, *cut)] for cut in _cuts(out.shape[axis], count)]


def _split_product(step: Matmul, count: int) -> list[list[Instruction]]:
    """Deal out whole matrices, and cut up those that are left over."""
    stack = step.out.shape[0] if len(step.out.shape) > 2 else 0
    each, left = divmod(stack, count)
    if not each:
        return [[piece] for piece in _cut_matrices(step, count)]
    # The leftovers lie between the first lane's share and the second's, near to both.
    starts = [0, *range(each + left, stack, each)]
    lanes = [[_part(step, 0, start, start + each)] for start in starts]
    if left:
        spare = _part(step, 0, each, each + left)
        assert isinstance(spare, Matmul)
        for lane, piece in zip(lanes, _cut_matrices(spare, count), strict=False):
            lane.append(piece)
    return lanes


def _cut_matrices(step: Matmul, count: int) -> list[Instruction]:
    """Along the longer side, so that it is the smaller operand which every lane packs."""
    (a, b), out = step.args, step.out
    rows, columns = len(out.shape) - 2, len(out.shape) - 1
    if out.shape[rows] >= out.shape[columns]:
        cuts = _cuts(out.shape[rows], count)
        return [replace(step, out=out.part(rows, *c), args=(a.part(rows, *c), b)) for c in cuts]
    cuts = _cuts(out.shape[columns], count)
    return [replace(step, out=out.part(columns, *c), args=(a, b.part(columns, *c))) for c in cuts]


def _cuts(size: int, count: int) -> list[tuple[int, int]]:
    return list(pairwise(dict.fromkeys(size * lane // count for lane in range(count + 1))))


def _part(step: Instruction, axis: int, start: int, stop: int) -> Instruction:
    out, *args = (
        view.part(axis, start, stop) if isinstance(view, View) else view
        for view in (step.out, *step.args)
    )
    return replace(step, out=out, args=tuple(args))
