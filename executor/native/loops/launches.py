"""Turns a Nest into launches, and divides its indices into chunks for the threads."""

import os
from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

from feedline.executor.fusion.fuse import fuse
from feedline.executor.fusion.nest import EFFECTS, Nest, Step
from feedline.executor.native.launch import FRESH_KEY, KernelBuilder, Launch, Out, RunTime, kernel
from feedline.executor.native.llvm.values import Int
from feedline.executor.native.loops.body import Number, Share, Strided, is_exactly
from feedline.executor.native.loops.nests import STRIP, Bounds, Loops, write_loops
from feedline.executor.native.loops.tables import distant_rows, scattered_row
from feedline.executor.native.loops.ufuncs import cost, renders
from feedline.executor.tape.ir import Reduce, Scalar, View
from feedline.executor.tape.sizes import generic

CHUNK_COST = 1 << 17  # iterations times their cost: some five microseconds
_ALIGNMENT = 64  # elements; chunks of the innermost axis share no cache line and split no vector
_SHORT_ROW = 63
_MAX_OWNERS = min(os.cpu_count() or 1, 8)  # each reads every index. Results do not depend on it
_MAX_WAYS = 256
_MIN_ROWS_OF_A_WAY = 32  # or else the partial totals would be much of the work


class _Division(NamedTuple):
    """A chunk has one index along each of `axes` but the last, and a range along that."""

    axes: tuple[int, ...]
    # A reduction may be divided too: into `ways` ranges of this axis, each with totals of its own.
    way_axis: int | None = None
    ways: Any = 1
    way_strides: tuple[tuple[int, Any], ...] = ()  # by arg


def launches(nest: Nest) -> Iterator[Launch]:
    merged = nest.merged_axes
    sizes = [generic(size) for size in nest.shape]
    inner, weight = len(sizes) - 1, iteration_cost(nest)
    wanted, down = prod(sizes) * weight // CHUNK_COST & -2, _down_axes(nest)
    free = sorted((axis for axis in range(inner) if axis not in merged), key=down.__contains__)
    if wanted > 1 and not free and (index := scattered_row(nest)) is not None:
        owners = RunTime(min(wanted, _MAX_OWNERS))
        yield _scatter(as_loops(nest), index, owners, label=nest.labels)
        return
    division, finishing = _Division(()), list[Reduce]()
    if merged and any(step.kind == "reduce" for step in nest.body):
        ways = min(wanted // prod(sizes[axis] for axis in free), _MAX_WAYS)
        axis = next((a for a in merged if sizes[a] >= ways), max(merged, key=sizes.__getitem__))
        rows = prod(sizes[axis] for axis in merged)
        ways = min(ways, sizes[axis], ways if inner in merged else rows // _MIN_ROWS_OF_A_WAY)
        if ways > 1:
            nest, strides, finishing = _with_partial_totals(nest, merged, ways)
            division = _Division((), axis, RunTime(ways), strides)
    is_long = wanted > 1 and sizes[inner] >= 2 * _ALIGNMENT and not finishing
    if inner not in merged and (is_long or (not inner and not is_exactly(nest.shape[0], 1))):
        free.append(inner)
    for count in range(1, len(free) + 1):
        division = division._replace(axes=tuple(free[:count]))
        if wanted <= prod(sizes[axis] for axis in division.axes):
            break
    launch = _nest(as_loops(nest, inner in division.axes), division, label=nest.labels)
    yield replace(launch, donors=nest.donors)
    for last in fuse(finishing, renders):
        assert isinstance(last, Nest)
        yield from launches(last)


def iteration_cost(nest: Nest) -> int:
    def of(step: Step) -> int:
        if step.kind == "apply":
            return cost(step.name, nest.body[step.operands[-1]].dtype)
        if step.kind in ("load", "gather", "store", "scatter"):
            stride = nest.args[step.arg].strides[-1]
            if is_exactly(stride, 0):
                return 0 if step.kind == "load" else 16
            return 2 if is_exactly(stride, step.dtype.itemsize) else 16
        return {"constant": 0, "scalar": 0, "uniform": 16}.get(step.kind, 1)

    return max(sum(map(of, nest.body)), 1)


def _with_partial_totals(
    nest: Nest, merged: list[int], ways: int
) -> tuple[Nest, tuple[tuple[int, Any], ...], list[Reduce]]:
    """The nest with totals for each way, their strides, and the reductions that add those up."""
    args, strides, finishing = list(nest.args), [], []
    kept = tuple(1 if axis in merged else size for axis, size in enumerate(nest.shape))
    for step, label in zip(nest.body, nest.labels, strict=True):
        if step.kind == "reduce":
            out, partial = args[step.arg], View.new((ways, *kept), step.dtype)
            total = out._replace(shape=(1, *kept), strides=(0, *out.strides))
            finishing.append(Reduce(step.name, total, (partial,), label=label))
            steps = (0 if a in merged else stride for a, stride in enumerate(partial.strides[1:]))
            args[step.arg] = partial._replace(shape=nest.shape, strides=tuple(steps))
            strides.append((step.arg, RunTime(partial.strides[0])))
    return replace(nest, args=tuple(args)), tuple(strides), finishing


def as_loops(nest: Nest, divides_rows: bool = False) -> Loops:
    """Only a row's length is built into a kernel, so that arrays of many sizes share one."""
    written = {step.arg for step in nest.body if step.kind in EFFECTS}

    def passed(number: int, arg: View | Scalar | None) -> Any:
        if isinstance(arg, View):
            return Strided(Out(arg) if number in written else arg, arg.strides)
        return RunTime(FRESH_KEY) if arg is None else Number(arg.size, arg.is_float)

    *outer, length = nest.shape
    is_flat = not outer and not is_exactly(length, 1)
    shape = (*map(RunTime, outer), RunTime(length) if divides_rows or is_flat else length)
    reduced = nest.merged_axes if any(step.kind == "reduce" for step in nest.body) else ()
    args = tuple(passed(*each) for each in enumerate(nest.args))
    prefetched = tuple(distant_rows(nest)) if outer and isinstance(shape[-1], int) else ()
    return Loops(
        nest.body, args, shape, tuple(reduced), iteration_cost(nest), _down_axes(nest), prefetched
    )


def _down_axes(nest: Nest) -> tuple[int, ...]:
    """Those of a sum over short rows, or the one along which a transposed operand is dense."""
    merged, inner = nest.merged_axes, len(nest.shape) - 1
    if merged:
        sums_columns = inner not in merged and any(step.kind == "reduce" for step in nest.body)
        return tuple(merged) if sums_columns and generic(nest.shape[-1]) <= _SHORT_ROW else ()
    for view in nest.reads:
        if abs(generic(view.strides[-1])) > view.dtype.itemsize:
            dense = [a for a in range(inner) if is_exactly(view.strides[a], view.dtype.itemsize)]
            if dense and generic(nest.shape[-1]) > STRIP:
                return (dense[0],)
    return ()


@kernel
def _nest(f: KernelBuilder, loops: Loops, division: _Division) -> None:
    shape, (axes, way_axis, ways, way_strides) = loops.shape, division
    bounds: Bounds = [(0, size) for size in shape]
    count = parts = 1
    if axes:
        others = prod(size for axis, size in enumerate(shape) if axis not in axes)
        wanted = others * loops.cost * shape[axes[-1]] // ways // CHUNK_COST & -2
        length = _part_length(f, loops, axes[-1], f.max(wanted, 1))
        parts = (shape[axes[-1]] + length - 1) // length
        count = parts * prod(shape[axis] for axis in axes[:-1])
    chunk = f.chunks(count * ways)
    if way_axis is not None:
        way, chunk = chunk // count, chunk % count
        bounds[way_axis] = _part(f, way, _part_length(f, loops, way_axis, ways), shape[way_axis])
        args = list(loops.args)
        for number, stride in way_strides:
            start = args[number].start.view("uint8") + way * stride
            args[number] = args[number]._replace(start=start)
        loops = loops._replace(args=tuple(args))
    if axes:
        part = chunk % parts if axes[:-1] else chunk
        bounds[axes[-1]], chunk = _part(f, part, length, shape[axes[-1]]), chunk // parts
    for axis in reversed(axes[:-1]):
        index, chunk = chunk % shape[axis], chunk // shape[axis]
        bounds[axis] = index, index + 1
    write_loops(f, loops, bounds)


@kernel
def _scatter(f: KernelBuilder, loops: Loops, index: int, owners: Int) -> None:
    """Each chunk owns a range of the table, and does the iterations whose rows lie in it."""
    share = Share(index, f.chunks(owners), owners)
    write_loops(f, loops._replace(share=share), [(0, size) for size in loops.shape])


def _part_length(f: KernelBuilder, loops: Loops, axis: int, parts: Int) -> Any:
    unit = _ALIGNMENT if axis == len(loops.shape) - 1 else 1
    unit = STRIP if axis in loops.down and not loops.reduced else unit
    return f.max((loops.shape[axis] + parts * unit - 1) // (parts * unit), 1) * unit


def _part(f: KernelBuilder, number: Int, length: Int, size: Int) -> tuple[Int, Int]:
    return f.min(number * length, size), f.min((number + 1) * length, size)
