"""The loops around a Nest's body, for the part of its indices that one chunk covers."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from feedline.executor.fusion.nest import Step
from feedline.executor.native.launch import KernelBuilder
from feedline.executor.native.llvm.builder import Variable
from feedline.executor.native.llvm.values import Int, Value
from feedline.executor.native.loops.body import Body, Piece, identity
from feedline.executor.native.loops.ufuncs import apply

Bounds = list[tuple[Int, Int]]


class Loops(NamedTuple):
    """A Nest as a kernel gets it."""

    steps: tuple[Step, ...]
    args: tuple[Any, ...]
    shape: tuple[Any, ...]
    reduced: tuple[int, ...]  # axes
    cost: int  # of an iteration


def write_loops(f: KernelBuilder, loops: Loops, bounds: Bounds) -> None:
    body = Body(f, loops.steps, loops.args, loops.shape)
    inner = len(loops.shape) - 1
    reductions = [step for step in loops.steps if step.kind == "reduce"]
    kept = [axis for axis in range(inner) if axis not in loops.reduced]
    for indices in _indices(f, bounds, kept, {}):
        rows = partial(_indices, f, bounds, [a for a in loops.reduced if a != inner], indices)
        if inner in loops.reduced:
            totals = _Totals(f, reductions, [body.lanes] * _unrolling(f, loops, bounds[inner]))
            for row in rows():
                body.enter_row(row)
                for pieces in _blocks(f, body, bounds[inner], len(totals.widths)):
                    totals.add(body, pieces)
            for step in reductions:
                body.store(body.row(step.arg, indices), step, Piece(0, 1), totals.merged(step))
        elif reductions:  # a few vectors of columns at a time, whose totals stay in registers
            for pieces in _blocks(f, body, bounds[inner], _unrolling(f, loops, bounds[inner])):
                totals = _Totals(f, reductions, [piece.lanes for piece in pieces])
                for row in rows():
                    body.enter_row(row)
                    totals.add(body, pieces)
                for step in reductions:
                    for piece, total in zip(pieces, totals.of[step], strict=True):
                        body.store(body.row(step.arg, indices), step, piece, total.value)
        else:
            body.enter_row(indices)
            for pieces in _blocks(f, body, bounds[inner], 1):
                _Totals(f, [], []).add(body, pieces)


def _unrolling(f: KernelBuilder, loops: Loops, bounds: tuple[Int, Int]) -> int:
    """Totals side by side hide an addition's latency, which a long body does anyway."""
    reductions = sum(step.kind == "reduce" for step in loops.steps)
    most = 4 if isinstance(bounds[1], int) or len(loops.shape) - 1 not in loops.reduced else 2
    return max(1, min(most, f.target.registers // 2 // reductions, 64 // loops.cost))


def _indices(
    f: KernelBuilder, bounds: Bounds, axes: Sequence[int], outer: dict[int, Int]
) -> Iterator[dict[int, Int]]:
    if not axes:
        yield outer
        return
    for index in f.range(*bounds[axes[0]]):
        yield from _indices(f, bounds, axes[1:], outer | {axes[0]: index})


def _blocks(
    f: KernelBuilder, body: Body, bounds: tuple[Int, Int], vectors: int
) -> Iterator[list[Piece]]:
    """Loops over the innermost axis: so many vectors at a time, and then what is left."""
    (start, stop), lanes = bounds, body.lanes
    step = vectors * lanes
    rest = stop - (stop - start) % step
    for first in f.range(start, rest, step):
        yield [Piece(first + offset, lanes) for offset in range(0, step, lanes)]
    if isinstance(rest, int) and isinstance(stop, int):
        if rest < stop:
            yield [Piece(first, min(lanes, stop - first)) for first in range(rest, stop, lanes)]
    elif body.takes_masks and lanes > 1:
        for first in f.range(rest, stop, lanes):
            yield [Piece(first, lanes, f.mask(stop - first, lanes))]
    elif step > 1:
        for first in f.range(rest, stop):
            yield [Piece(first, 1)]


class _Totals:
    """For each reduction, a running total for each piece of a block."""

    def __init__(self, f: KernelBuilder, reductions: Sequence[Step], widths: list[int]) -> None:
        self._f, self.widths = f, widths
        self.of: dict[Step, list[Variable]] = {
            step: [f.variable(self._neutral(step, lanes)) for lanes in widths]
            for step in reductions
        }

    def _neutral(self, step: Step, lanes: int) -> Value:
        return self._f.constant(identity(step.name, step.dtype), step.dtype, lanes)

    def add(self, body: Body, pieces: Sequence[Piece]) -> None:
        for number, piece in enumerate(pieces):
            for step, value in body.run(piece):
                total, lanes = self.of[step][number], self.widths[number]
                if piece.mask is not None:
                    value = self._f.select(piece.mask, value, self._neutral(step, lanes))
                elif piece.lanes == 1 < lanes:
                    value = self._neutral(step, lanes).with_lane(0, value)
                elif piece.lanes < lanes:
                    picks = [min(lane, piece.lanes) for lane in range(lanes)]
                    value = value.shuffle(picks, self._neutral(step, piece.lanes))
                total.value = apply(self._f, step.name, value, total.value)

    def merged(self, step: Step) -> Value:
        combine = partial(apply, self._f, step.name)
        total, *others = (variable.value for variable in self.of[step])
        for other in others:
            total = combine(total, other)
        return self._f.across(total, combine)
