"""Restates instructions in the forms that NumPy runs fastest."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from feedline.executor.tape.ir import Instruction, Loop, Map, Operand, Reduce
from feedline.executor.tape.simplify import drop_unused
from feedline.executor.tape.sizes import Int, exact_quotient, example, same, terms
from feedline.executor.tape.views import View, collapse

_WORTHWHILE = 4096  # elements; below this, the number of calls is all that matters
_MIN_RUN = 64
_MIN_DOTS = 2048  # NumPy keeps the GIL for a call with under 500 results, however long it takes


@dataclass(frozen=True, eq=False)
class Dot(Instruction):
    """Sums of products along the last axis, on which `out` has size one."""

    out: View
    args: tuple[View, View]


def lower(instructions: Sequence[Instruction]) -> list[Instruction]:
    return drop_unused(_lowered(instructions))


def _lowered(instructions: Sequence[Instruction]) -> list[Instruction]:
    lowered: list[Instruction] = []
    for previous, instruction in zip([None, *instructions], instructions, strict=False):
        if isinstance(instruction, Map):
            lowered.append(_flat_map(instruction))
        elif isinstance(instruction, Reduce):
            lowered.extend(_sum_as_dots(instruction, previous))
        elif isinstance(instruction, Loop):
            lowered.append(replace(instruction, body=_lowered(instruction.body)))
        else:
            lowered.append(instruction)
    return lowered


def _flat_map(step: Map) -> Map:
    out, *views = collapse([step.out, *step.reads])
    row = _row_length(step, out)
    if row:
        out, *views = (_folded(view, row) for view in (out, *views))

    def operand(arg: Operand) -> Operand:
        if isinstance(arg, View):
            return views.pop(0)
        return View.of(np.full(row, arg)).broadcast(out.shape) if row else arg

    return replace(step, out=out, args=tuple(map(operand, step.args)))


def _row_length(step: Map, out: View) -> int | None:
    """These two are vectorised only for contiguous operands, so a row beats a scalar fourfold."""
    has_scalar = any(isinstance(arg, np.generic) for arg in step.args)
    if step.name not in ("maximum", "minimum") or not has_scalar or example(out.size) < _WORTHWHILE:
        return None
    factor = math.gcd(*(coefficient for _, coefficient in terms(out.shape[-1])))
    lengths = (*range(1024, 4096), *range(1023, _MIN_RUN - 1, -1))
    return next((length for length in lengths if factor % length == 0), None)


def _folded(view: View, run: Int) -> View:
    *outer, length = view.shape
    *steps, step = view.strides
    return view._replace(shape=(*outer, length // run, run), strides=(*steps, step * run, step))


def _sum_as_dots(total: Reduce, previous: Instruction | None) -> Iterator[Instruction]:
    """BLAS sums a run three times faster than NumPy, and takes a product along for free."""
    (source,), label = total.args, total.label
    factors = _factors(source, previous)
    spread = [0 if axis in total.axes else step for axis, step in enumerate(total.out.strides)]
    wide = total.out._replace(shape=source.shape, strides=tuple(spread))
    first, *rest, out = collapse([*(factors or [source]), wide])
    run, size, item = first.shape[-1], example(source.size), source.dtype.itemsize
    suits = total.name == "add" and source.dtype.name in ("float32", "float64")
    contiguous = all(same(v.strides[-1], item) for v in (first, *rest)) and same(out.strides[-1], 0)
    if not (suits and contiguous and example(run) >= _MIN_RUN and size >= _WORTHWHILE):
        yield total
        return
    while size // example(run) < _MIN_DOTS and example(run) > 2 * _MIN_RUN:
        if (half := exact_quotient(run, 2)) is None:
            break
        run = half
    first, out = _folded(first, run), _folded(out, run)
    if rest:
        second = _folded(rest[0], run)
    elif isinstance(run, int):
        second = View.of(np.ones(run, source.dtype))
    else:
        second = View.new((run,), source.dtype)
        yield Map("copy", second, (source.dtype.type(1),), label=label)
    partial = View.new((*first.shape[:-1], 1), source.dtype)
    yield Dot("vecdot", partial, (first, second.broadcast(first.shape)), label=label)
    kept = tuple(1 if same(step, 0) else n for n, step in zip(out.shape, out.strides, strict=True))
    yield replace(total, out=out._replace(shape=kept), args=(partial,))


def _factors(source: View, previous: Instruction | None) -> list[View] | None:
    """The two arrays that `previous` multiplied to make `source`, if it did."""
    if not (isinstance(previous, Map) and previous.name == "multiply" and previous.out == source):
        return None
    factors = previous.reads
    intact = all(f.dtype == source.dtype and f.buffer is not source.buffer for f in factors)
    return factors if len(factors) == 2 and intact else None
