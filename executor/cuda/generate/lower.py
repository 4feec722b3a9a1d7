"""Rewrites a tape so that each instruction either fuses into a kernel or is one CuPy call."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.executor.devices import Array
from feedline.executor.tape import ir
from feedline.executor.tape.ir import Call, Gather, Instruction, Map, Reduce, Scatter
from feedline.executor.tape.sizes import exact_quotient, generic, same
from feedline.executor.tape.views import Buffer, View

_MIN_COVERAGE = 1 / 16  # of a buffer, for an addition to a part to be worth a pass over the whole
_MAX_TABLE = 1 << 18  # places in an image


Upload = Callable[[NDArray[Any]], Array]


def lower(instructions: Sequence[Instruction], upload: Upload) -> Iterator[Instruction]:
    wholes: dict[Buffer, View] = {}
    for step in instructions:
        steps: Sequence[Instruction] = [step]
        if isinstance(step, ir.Loop):
            steps = [replace(step, body=list(lower(step.body, upload)))]
        elif isinstance(step, ir.Matmul):
            steps = list(_products(step.out, *step.args))
        elif isinstance(step, Gather | Scatter):
            steps = [_with_words(step)]
        elif isinstance(step, Map):
            if step.out.is_whole:
                wholes[step.out.buffer] = step.out
            steps = _gathered(step, wholes.get(step.out.buffer), upload) or steps
        yield from (each if each is step else replace(each, label=step.label) for each in steps)


def library_call(step: Instruction) -> Call:
    """For what has no generated form."""
    if isinstance(step, Call):
        return step
    if not isinstance(step, Map | Reduce):
        raise ir.NotTraceable(f"CUDA has no {step.name} for these operands")
    name = step.name

    def call(xp: Any, out: Array, *args: Array) -> None:
        if isinstance(step, Reduce):
            method = {"add": "sum", "maximum": "max", "minimum": "min"}[name]
            getattr(args[0], method)(step.axes, out=out, keepdims=True)
        elif name == "copy" and not isinstance(args[0], xp.ndarray):
            out.fill(args[0])
        elif name in ("copy", "where"):
            xp.copyto(out, args[0] if name == "copy" else xp.where(*args), casting="unsafe")
        else:
            getattr(xp, name)(*args, out=out)

    return Call(name, step.out, step.args, call, label=step.label)


def _with_words(step: Gather | Scatter) -> Instruction:
    """Halves are moved as integers. Atomics need four bytes or eight."""
    (values, index), out = step.args, step.out
    if isinstance(step, Scatter) and step.name != "copy" and out.dtype.itemsize < 4:
        raise ir.NotTraceable(f"CUDA has no atomic {step.name} for {out.dtype}")
    if out.dtype != np.float16:
        return step
    word = np.dtype(np.int16)
    return replace(step, out=out._replace(dtype=word), args=(values._replace(dtype=word), index))


def _gathered(add: Map, whole: View | None, upload: Upload) -> list[Instruction] | None:
    """`buffer[part] += x` as an addition to the whole buffer, of x gathered by a small table.

    A convolution's gradient adds to many overlapping parts. Each would have to wait for the one
    before, whereas additions to the whole fuse into a single pass.
    """
    if add.name != "add" or len(add.reads) != 2 or add.reads[0] != add.out or whole is None:
        return None
    part, source = add.reads
    coverage = generic(part.size) / max(generic(whole.size), 1)
    if source.buffer is part.buffer or not _MIN_COVERAGE <= coverage < 1:
        return None
    if (placed := _placed(part, source, whole)) is None:
        return None
    table, axis, rows = placed
    index = View.of(upload(table)).broadcast(whole.shape)
    spread, masked = (View.new(whole.shape, source.dtype, whole.order) for _ in range(2))
    inside = View.new(whole.shape, bool, whole.order)
    return [
        Gather("gather", spread, (rows, index), axis),
        Map("greater_equal", inside, (index, np.int32(0))),
        Map("where", masked, (inside, spread, source.dtype.type(0))),
        Map("add", whole, (whole, masked)),
    ]


def _placed(part: View, source: View, whole: View) -> tuple[Any, int, View] | None:
    """For each place along the axes that `part` cuts, which row of `source` goes there, or -1.

    Also the source, with its rows along one of those axes.
    """
    rank, cut = len(whole.shape), []
    shape, strides = list(whole.shape), [0] * rank
    ours = [axis for axis in part.order if not same(part.shape[axis], 1)]
    theirs = [axis for axis in whole.order if not same(whole.shape[axis], 1)]
    if len(ours) != len(theirs) or source.dtype.name not in ("float32", "float64"):
        return None
    for own, axis in zip(ours, theirs, strict=True):
        if same((part.shape[own], part.strides[own]), (whole.shape[axis], whole.strides[axis])):
            strides[axis] = source.strides[own]
        else:
            cut.append((own, axis))
    if not cut:
        return None
    offset, unit = part.offset, source.strides[cut[-1][0]]
    table = np.zeros([1] * rank, np.int32)
    for own, axis in cut:
        size, count, stride = whole.shape[axis], part.shape[own], whole.strides[axis]
        step, rows = (
            exact_quotient(part.strides[own], stride),
            exact_quotient(source.strides[own], unit),
        )
        start = generic(offset) // generic(stride)
        if not all(type(n) is int and n > 0 for n in (size, count, step, rows)) or start < 0:
            return None
        assert step is not None and rows is not None
        if start + step * (count - 1) >= size or table.size * size > _MAX_TABLE:
            return None
        places = np.full(size, -1, np.int32)
        places[start::step][:count] = np.arange(count) * rows
        places = places.reshape([size if a == axis else 1 for a in range(rank)])
        table = np.where((table < 0) | (places < 0), -1, table + places)
        offset -= start * stride
    axis = cut[-1][1]
    shape[axis], strides[axis] = int(table.max()) + 1, unit
    rows_view = source._replace(shape=tuple(shape), strides=tuple(strides))
    return (table, axis, rows_view) if same(offset, 0) else None


def _products(out: View, a: View, b: View) -> Iterator[Instruction]:
    """Copy any operand that cuBLAS cannot take as it is, or CuPy would do so in a temporary."""
    if same(math.prod(out.shape[:-2]), 1):
        out, a, b = (v._replace(shape=v.shape[-2:], strides=v.strides[-2:]) for v in (out, a, b))
    flat = len(out.shape) == 2
    if flat and not out.is_dense() and _transposed(out).is_dense():
        out, a, b = map(_transposed, (out, b, a))
    operands = []
    for view in (a, b):
        if view.is_dense() or (flat and _transposed(view).is_dense()):
            operands.append(view)
        else:
            operands.append(View.new(view.shape, view.dtype))
            yield Map("copy", operands[-1], (view,))
    direct = out.is_dense() and out.buffer not in (a.buffer, b.buffer)
    result = out if direct else View.new(out.shape, a.dtype)
    yield Call("matmul", result, tuple(operands), _product)
    if not direct:
        yield Map("copy", out, (result,))


def _product(xp: Any, out: Array, a: Array, b: Array) -> None:
    if a.ndim == 2:
        a.dot(b, out=out)  # straight to cuBLAS, where `matmul` first spends a while in Python
    else:
        xp.matmul(a, b, out=out)


def _transposed(view: View) -> View:
    return view._replace(shape=view.shape[::-1], strides=view.strides[::-1])
