"""Elementwise steps that a kernel applies to its results while they are still in registers."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from feedline.executor.native.kernels.grid import Span
from feedline.executor.native.launch import KernelBuilder
from feedline.executor.native.llvm.values import Pointer, Value
from feedline.executor.tape.ir import Buffer, Instruction, Map, View
from feedline.executor.tape.sizes import Int, same

_ARITHMETIC = {"add": operator.add, "multiply": operator.mul}
_REACH = 200  # how many instructions ahead a step may lie


class Step(NamedTuple):
    name: str  # "add", "multiply", or "maximum" with a number
    operand: Any  # a number, one value for each column, or an array laid out as the result is
    columns: Int | None = None  # how many, if there is one value for each


Epilogue = tuple[Step, ...]


@dataclass(frozen=True, eq=False)
class Finished(Instruction):
    """`work`, and then `epilogue`. `args` has the views that either reads."""

    work: Instruction
    epilogue: Epilogue


def finish(
    f: KernelBuilder, epilogue: Epilogue, value: Value, row: Int, span: Span, corner: Int = 0
) -> Value:
    """`span` counts from offset `row` of the result, which is in the column of offset `corner`."""
    for name, operand, columns in epilogue:
        if not isinstance(operand, np.generic):
            operand = span.load(operand + (row if columns is None else corner % columns))
        operand = f.alike(value, operand)[1]
        value = f.max(operand, value) if name == "maximum" else _ARITHMETIC[name](value, operand)
    return value


def absorb(
    instructions: list[Instruction | None], position: int, users: Mapping[Buffer, int], columns: Int
) -> None:
    """Merge an instruction with the Maps that are alone in using its result, at the last one.

    `columns` is the size of the result's innermost axis in memory.
    """
    work = instructions[position]
    assert work is not None and work.out is not None
    out, reads = work.out, work.reads
    steps: list[Step] = []
    written: set[Buffer] = set()
    for at in range(position + 1, min(position + _REACH, len(instructions))):
        if not (out.buffer.is_temporary and out.is_whole and users[out.buffer] == 2):
            break
        if (later := instructions[at]) is None:
            continue
        written.update(view.buffer for view in later.writes)
        if any(view.buffer is out.buffer for view in later.reads):
            if not isinstance(later, Map) or not (step := _as_step(later, out, columns)):
                break
            others = [view for view in later.reads if view.buffer is not out.buffer]
            in_place = any(view.buffer is later.out.buffer for view in others)
            if in_place or written.intersection(view.buffer for view in reads):
                break
            out = out._replace(buffer=later.out.buffer, offset=later.out.offset)
            reads, steps, written = reads + others, [*steps, step], set()
            moved = replace(work, out=out)
            instructions[position], position = None, at
            instructions[at] = Finished(work.name, out, tuple(reads), moved, tuple(steps))


def _as_step(step: Map, result: View, columns: Int) -> Step | None:
    ours = [view for view in step.reads if view.buffer is result.buffer]
    if step.name not in (*_ARITHMETIC, "maximum") or len(ours) != 1:
        return None
    (seen,), (other,) = ours, (arg for arg in step.args if arg is not ours[0])

    def is_alike(view: View) -> bool:
        return view._replace(offset=seen.offset).same_layout(seen)

    if not (seen.is_whole and is_alike(step.out) and seen.dtype == other.dtype == result.dtype):
        return None
    if isinstance(other, np.generic):
        return None if np.isnan(other) else Step(step.name, other)
    if not isinstance(other, View) or step.name == "maximum":
        return None
    if is_alike(other):
        return Step(step.name, other)
    moving = [
        (size, stride, ours)
        for size, stride, ours in zip(other.shape, other.strides, seen.strides, strict=True)
        if not (same(size, 1) or same(stride, 0))
    ]
    item = result.dtype.itemsize
    return Step(step.name, other, columns) if same(moving, [(columns, item, item)]) else None


def operands(epilogue: Sequence[Step]) -> list[Any]:
    """Those that are as large as the result."""
    return [s.operand for s in epilogue if s.columns is None and isinstance(s.operand, Pointer)]
