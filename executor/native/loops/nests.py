"""The loops around a Nest's body, for the part of its indices that one chunk covers."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from feedline.executor.fusion.nest import Step
from feedline.executor.native.launch import KernelBuilder
from feedline.executor.native.llvm.builder import Variable
from feedline.executor.native.llvm.values import Int, Value
from feedline.executor.native.loops.body import Body, Piece, Share
from feedline.executor.native.loops.ufuncs import apply

Range = tuple[Int, Int]
Bounds = list[Range]
Indices = dict[int, Int]  # by axis
Rows = Callable[[], Iterator[Indices]]

STRIP = 16  # elements: a transposition uses up whole cache lines if it takes this many each way


class Loops(NamedTuple):
    """A Nest as a kernel gets it."""

    steps: tuple[Step, ...]
    args: tuple[Any, ...]
    shape: tuple[Any, ...]
    reduced: tuple[int, ...]  # axes
    cost: int  # of an iteration
    # Outer axes to walk down for a few vectors of columns at a time, instead of row by row.
    down: tuple[int, ...]
    prefetched: tuple[int, ...]  # the steps that take or put whole rows of a large table
    share: Share | None = None


def write_loops(f: KernelBuilder, loops: Loops, bounds: Bounds) -> None:
    body, inner = Body(f, loops.steps, loops.args, loops.shape), len(loops.shape) - 1
    within = [axis for axis in range(inner) if axis in loops.reduced or axis in loops.down]
    write = _along_rows if inner in loops.reduced else _down_columns if loops.down else _row_by_row
    for indices in _indices(f, bounds, [axis for axis in range(inner) if axis not in within], {}):
        write(f, loops, body, bounds[inner], indices, partial(_indices, f, bounds, within, indices))


def _along_rows(
    f: KernelBuilder, loops: Loops, body: Body, columns: Range, indices: Indices, rows: Rows
) -> None:
    totals = _Totals(f, body.reductions, [body.lanes] * _unrolling(f, loops, columns))
    for row in rows():
        body.enter_row(row)
        for pieces in _blocks(f, body, columns, len(totals.widths)):
            totals.add(body, pieces)
    for step in body.reductions:
        body.store(body.row(step.arg, indices), step, Piece(0, 1), totals.merged(step))


def _down_columns(
    f: KernelBuilder, loops: Loops, body: Body, columns: Range, indices: Indices, rows: Rows
) -> None:
    """The columns' totals stay in registers."""
    vectors = _unrolling(f, loops, columns) if loops.reduced else -(-STRIP // body.lanes)
    for pieces in _blocks(f, body, columns, vectors if body.lanes > 1 else 1):
        totals = _Totals(f, body.reductions, [piece.lanes for piece in pieces])
        for row in rows():
            body.enter_row(row)
            totals.add(body, pieces)
        for step in body.reductions:
            for piece, total in zip(pieces, totals.of[step], strict=True):
                body.store(body.row(step.arg, indices), step, piece, total.value)


def _row_by_row(
    f: KernelBuilder, loops: Loops, body: Body, columns: Range, indices: Indices, rows: Rows
) -> None:
    """The columns' totals, if there are any, stay in memory, which is then read in order."""
    for step in body.reductions:
        for (piece,) in _blocks(f, body, columns, 1):
            body.store(body.row(step.arg, indices), step, piece, _neutral(f, step, piece.lanes))
    for row in rows():
        if loops.prefetched:
            body.prefetch(loops.prefetched, row, loops.share)
        body.enter_row(row)
        with f.when(body.is_in(loops.share)):
            for (piece,) in _blocks(f, body, columns, 1):
                for step, value in body.run(piece):
                    body.merge(step, piece, value)


def _neutral(f: KernelBuilder, step: Step, lanes: int) -> Value:
    """What a reduction starts from."""
    dtype, is_minimum = step.dtype, step.name == "minimum"
    if step.name in ("add", "multiply") or dtype.kind == "b":
        return f.constant(is_minimum or step.name == "multiply", dtype, lanes)
    low, high = (
        (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    return f.constant(high if is_minimum else low, dtype, lanes)


def _unrolling(f: KernelBuilder, loops: Loops, bounds: Range) -> int:
    """Totals side by side hide an addition's latency, which a long body does anyway."""
    reductions = sum(step.kind == "reduce" for step in loops.steps)
    most = 4 if isinstance(bounds[1], int) or len(loops.shape) - 1 not in loops.reduced else 2
    return max(1, min(most, f.target.registers // 2 // reductions, 64 // loops.cost))


def _indices(
    f: KernelBuilder, bounds: Bounds, axes: Sequence[int], outer: Indices
) -> Iterator[Indices]:
    if not axes:
        yield outer
        return
    for index in f.range(*bounds[axes[0]]):
        yield from _indices(f, bounds, axes[1:], outer | {axes[0]: index})


def _blocks(f: KernelBuilder, body: Body, bounds: Range, vectors: int) -> Iterator[list[Piece]]:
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
            step: [f.variable(_neutral(f, step, lanes)) for lanes in widths] for step in reductions
        }

    def add(self, body: Body, pieces: Sequence[Piece]) -> None:
        for number, piece in enumerate(pieces):
            for step, value in body.run(piece):
                total, lanes = self.of[step][number], self.widths[number]
                if piece.mask is not None:
                    value = self._f.select(piece.mask, value, _neutral(self._f, step, lanes))
                elif piece.lanes == 1 < lanes:
                    value = _neutral(self._f, step, lanes).with_lane(0, value)
                elif piece.lanes < lanes:
                    picks = [min(lane, piece.lanes) for lane in range(lanes)]
                    value = value.shuffle(picks, _neutral(self._f, step, piece.lanes))
                total.value = apply(self._f, step.name, value, total.value)

    def merged(self, step: Step) -> Value:
        combine = partial(apply, self._f, step.name)
        total, *others = (variable.value for variable in self.of[step])
        for other in others:
            total = combine(total, other)
        return self._f.across(total, combine)
