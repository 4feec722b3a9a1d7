"""Restates instructions in the forms that NumPy runs fastest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from feedline.executor.tape.ir import Instruction, Map, Reduce, View, collapse
from feedline.executor.tape.simplify import drop_unused

_WORTHWHILE = 4096  # elements; below this, the number of calls is all that matters
_MIN_RUN = 64
_MIN_DOTS = 2048  # NumPy keeps the GIL for a call with under 500 results, however long it takes


@dataclass(frozen=True, eq=False)
class Dot(Instruction):
    """Sums of products along the last axis, on which `out` has size one."""

    out: View
    args: tuple[View, View]


def lower(instructions: Sequence[Instruction]) -> list[Instruction]:
    lowered: list[Instruction] = []
    for previous, instruction in zip([None, *instructions], instructions, strict=False):
        if isinstance(instruction, Map):
            lowered.append(_flat_map(instruction))
        elif isinstance(instruction, Reduce):
            lowered.extend(_sum_as_dots(instruction, previous))
        else:
            lowered.append(instruction)
    return drop_unused(lowered)


def _flat_map(step: Map) -> Map:
    out, *views = collapse([step.out, *step.reads])
    needs_row = step.name in ("maximum", "minimum") and len(views) == 1 and out.size >= _WORTHWHILE
    if needs_row:
        out, *views = (_in_rows(view) for view in (out, *views))

    def operand(arg: View | np.generic) -> View | np.generic:
        if isinstance(arg, View):
            return views.pop(0)
        if needs_row:  # these two are vectorised only for contiguous operands: four times faster
            return View.of(np.full(out.shape[-1], arg)).broadcast(out.shape)
        return arg

    return replace(step, out=out, args=tuple(map(operand, step.args)))  # type: ignore[arg-type]


def _in_rows(view: View) -> View:
    """Fold a long last axis into rows of a few kilobytes."""
    length = view.shape[-1]
    return _folded(view, next((n for n in range(1024, 4096) if length % n == 0), length))


def _folded(view: View, run: int) -> View:
    *outer, length = view.shape
    *steps, step = view.strides
    return view._replace(shape=(*outer, length // run, run), strides=(*steps, step * run, step))


def _sum_as_dots(total: Reduce, previous: Instruction | None) -> Iterator[Instruction]:
    """BLAS sums a run three times faster than NumPy, and takes a product along for free."""
    (source,) = total.args
    factors = _factors(source, previous)
    first, *rest, out = collapse([*(factors or [source]), total.out.broadcast(source.shape)])
    run, item = first.shape[-1], source.dtype.itemsize
    suits = total.name == "add" and source.dtype.name in ("float32", "float64")
    contiguous = all(view.strides[-1] == item for view in (first, *rest)) and not out.strides[-1]
    if not (suits and contiguous and run >= _MIN_RUN and source.size >= _WORTHWHILE):
        yield total
        return
    while source.size // run < _MIN_DOTS and run % 2 == 0 and run > 2 * _MIN_RUN:
        run //= 2
    first, out = _folded(first, run), _folded(out, run)
    second = _folded(rest[0], run) if rest else View.of(np.ones(run, source.dtype))
    partial = View.new((*first.shape[:-1], 1), source.dtype)
    yield Dot("vecdot", partial, (first, second.broadcast(first.shape)), label=total.label)
    kept = tuple(size if stride else 1 for size, stride in zip(out.shape, out.strides, strict=True))
    yield replace(total, out=out._replace(shape=kept), args=(partial,))


def _factors(source: View, previous: Instruction | None) -> list[View] | None:
    """The two arrays that `previous` multiplied to make `source`, if it did."""
    if not (isinstance(previous, Map) and previous.name == "multiply" and previous.out == source):
        return None
    factors = previous.reads
    intact = all(f.dtype == source.dtype and f.buffer is not source.buffer for f in factors)
    return factors if len(factors) == 2 and intact else None
