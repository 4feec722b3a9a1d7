"""Rewrites a tape so that each instruction is either a GPU thread's work or one CuPy call."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from feedline.executor.cuda.fusion.expressions import is_expressible
from feedline.executor.devices import Array
from feedline.executor.tape.ir import Buffer, Call, Instruction, Map, Matmul, Reduce, Shape, View

_MAX_SERIAL = 64  # values that one thread reduces
_MIN_COVERAGE = 1 / 16  # of a buffer, for an addition to a part to be worth a pass over the whole


@dataclass(frozen=True, eq=False)
class Fold(Instruction):
    """One pass of a reduction. With `out` of shape (ways, ...), a thread takes one in `ways`.

    Passes need no atomics, so the sum is the same on every run, and no barriers, so they share
    launches with anything.
    """

    out: View
    args: tuple[View]
    axes: Shape


@dataclass(frozen=True, eq=False)
class Spread(Instruction):
    """Zeros, except that out[start::step] holds the argument, along each axis."""

    out: View
    args: tuple[View]
    starts: Shape
    steps: Shape


def lower(instructions: Sequence[Instruction]) -> Iterator[Instruction]:
    """Only Map, Fold, Spread and Call remain."""
    frames: dict[Buffer, View] = {}
    for instruction in instructions:
        if isinstance(instruction, Matmul):
            yield from _products(instruction.out, *instruction.args)
        elif not isinstance(instruction, Map | Reduce):
            yield instruction
        elif not _has_c_form(instruction):
            yield _library_call(instruction)
        elif isinstance(instruction, Reduce):
            yield from _folds(instruction.name, instruction.out, instruction.args[0])
        else:
            if instruction.out.is_whole:
                frames[instruction.out.buffer] = instruction.out
            yield from _gathered(instruction, frames.get(instruction.out.buffer)) or [instruction]


def _has_c_form(instruction: Map | Reduce) -> bool:
    operands = [arg.dtype for arg in instruction.args] * (1 + isinstance(instruction, Reduce))
    return is_expressible(instruction.name, operands, instruction.out.dtype)


def _library_call(instruction: Map | Reduce) -> Call:
    name = instruction.name

    def call(xp: Any, out: Array, *args: Array) -> None:
        if isinstance(instruction, Reduce):
            method = {"add": "sum", "maximum": "max", "minimum": "min"}[name]
            getattr(args[0], method)(instruction.axes, out=out, keepdims=True)
        elif name in ("copy", "where"):
            xp.copyto(out, args[0] if name == "copy" else xp.where(*args), casting="unsafe")
        else:
            getattr(xp, name)(*args, out=out)

    return Call(name, instruction.out, instruction.args, call)


def _folds(name: str, out: View, source: View) -> Iterator[Fold]:
    axes = tuple(axis for axis, size in enumerate(source.shape) if size != out.shape[axis])
    length = source.size // out.size
    stacked = out._replace(shape=(1, *out.shape), strides=(0, *out.strides))
    if length <= _MAX_SERIAL:
        yield Fold(name, stacked, (source,), axes)
        return
    passes = max(math.ceil(math.log(length, _MAX_SERIAL)), 2)
    ways = math.ceil(length ** (1 - 1 / passes))
    # Neighbouring threads should read neighbouring values, and they write `partials` in order.
    kept = [axis + 1 for axis in source.order]
    innermost = [axis for axis in source.order if source.shape[axis] > 1][-1]
    order = [*kept, 0] if innermost in axes else [0, *kept]
    partials = View.new((ways, *out.shape), out.dtype, order)
    yield Fold(name, partials, (source,), axes)
    yield from _folds(name, stacked, partials)


def _gathered(add: Map, frame: View | None) -> list[Instruction] | None:
    """`buffer[part] += x` as an addition to the whole buffer, whose layout is `frame`.

    A convolution's gradient adds to many overlapping parts. Each would have to wait for the one
    before, whereas additions to the whole fuse into a single pass.
    """
    if add.name != "add" or len(add.reads) != 2 or add.reads[0] != add.out or frame is None:
        return None
    part, source = add.reads
    if source.buffer is part.buffer or not _MIN_COVERAGE <= part.size / frame.size < 1:
        return None
    axes = [axis for axis in frame.order if frame.shape[axis] > 1]
    rank = len(frame.shape)
    starts, steps, shape, strides = [0] * rank, [1] * rank, [1] * rank, [0] * rank
    for axis in axes:
        starts[axis] = part.offset // frame.strides[axis] % frame.shape[axis]
    for size, stride, source_stride in zip(part.shape, part.strides, source.strides, strict=True):
        if size == 1:
            continue
        axis = next((axis for axis in axes if frame.strides[axis] <= stride), -1)
        if axis < 0 or shape[axis] > 1 or stride % frame.strides[axis]:
            return None
        steps[axis], shape[axis], strides[axis] = stride // frame.strides[axis], size, source_stride
        if starts[axis] + steps[axis] * (size - 1) >= frame.shape[axis]:
            return None
    placed = source._replace(shape=tuple(shape), strides=tuple(strides))
    spread = View.new(frame.shape, source.dtype, frame.order)
    return [
        Spread("spread", spread, (placed,), tuple(starts), tuple(steps)),
        Map("add", frame, (frame, spread)),
    ]


def _products(out: View, a: View, b: View) -> Iterator[Instruction]:
    """Copy any operand that cuBLAS cannot take as it is, or CuPy would do so in a temporary."""
    if math.prod(out.shape[:-2]) == 1:
        out, a, b = (v._replace(shape=v.shape[-2:], strides=v.strides[-2:]) for v in (out, a, b))
    flat = len(out.shape) == 2
    if flat and not _is_dense(out) and _is_dense(_transposed(out)):
        out, a, b = map(_transposed, (out, b, a))
    operands = []
    for view in (a, b):
        if _is_dense(view) or (flat and _is_dense(_transposed(view))):
            operands.append(view)
        else:
            operands.append(View.new(view.shape, view.dtype))
            yield Map("copy", operands[-1], (view,))
    direct = _is_dense(out) and out.dtype == a.dtype and out.buffer not in (a.buffer, b.buffer)
    result = out if direct else View.new(out.shape, a.dtype)
    yield Call("matmul", result, tuple(operands), _product)
    if not direct:
        yield Map("copy", out, (result,))


def _product(xp: Any, out: Array, a: Array, b: Array) -> None:
    # `dot` goes straight to cuBLAS, where `matmul` first spends a while in Python.
    a.dot(b, out=out) if a.ndim == 2 else xp.matmul(a, b, out=out)


def _is_dense(view: View) -> bool:
    return not view.size or View.new(view.shape, view.dtype).same_layout(view._replace(offset=0))


def _transposed(view: View) -> View:
    return view._replace(shape=view.shape[::-1], strides=view.strides[::-1])
