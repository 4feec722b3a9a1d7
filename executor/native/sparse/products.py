"""A row of the result adds up the rows of the right operand that the left one's nonzeros pick."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.executor.native.launch import KernelBuilder, Out, RunTime, kernel
from feedline.executor.native.llvm.values import Int, Pointer, Value
from feedline.executor.native.sparse.masks import Masks
from feedline.executor.tape.ir import Instruction, Map, Matmul, Reduce, View
from feedline.executor.tape.sizes import generic

_MIN_WORK, _MIN_COLUMNS = 1 << 20, 32  # below these, finding the nonzeros costs what it saves
_WORD = 64  # elements that are tested at once
_DEPTH_BLOCK = 1 << 16  # the most nonzeros that are listed in the scratch
_CHUNK_WORK = 1 << 21  # multiply-adds that a dense product would do


def skip_zeros(instructions: Sequence[Instruction]) -> Iterator[Instruction]:
    masks = Masks()
    for step in instructions:
        operands = _sparse_first(step, masks) if isinstance(step, Matmul) else None
        masks.follow(step)
        if operands is None:
            yield step
        else:
            yield from (replace(part, label=step.label) for part in _lowered(*operands))


def _sparse_first(step: Matmul, masks: Masks) -> tuple[View, View, View] | None:
    out, (a, b) = step.out, step.args
    if len(out.shape) != 2 or out.dtype not in (np.float32, np.float64):
        return None
    if not masks.is_sparse(a):
        out, a, b = (v._replace(shape=v.shape[::-1], strides=v.strides[::-1]) for v in (out, b, a))
    is_wide = isinstance(b.shape[1], int) and b.shape[1] >= _MIN_COLUMNS
    is_large = is_wide and generic(a.size) * b.shape[1] >= _MIN_WORK
    return (out, a, b) if is_large and masks.is_sparse(a) else None


def _lowered(out: View, a: View, b: View) -> Iterator[Instruction]:
    """Zero times infinity is NaN, so nothing is skipped unless `b` is all finite."""
    result, left, right = (v if v.is_dense() else View.new(v.shape, v.dtype) for v in (out, a, b))
    if out.buffer in (a.buffer, b.buffer):
        result = View.new(out.shape, out.dtype)
    yield from (Map("copy", new, (old,)) for new, old in ((left, a), (right, b)) if new is not old)
    zeros, total = View.new(b.shape, b.dtype), View.new((1, 1), b.dtype)
    yield Map("multiply", zeros, (right, b.dtype.type(0)))
    yield Reduce("add", total, (zeros,))
    yield _sparse_product(Out(result), left, right, total, *map(RunTime, a.shape), b.shape[1])
    if result is not out:
        yield Map("copy", out, (result,))


@kernel
def _sparse_product(
    f: KernelBuilder, out: Pointer, a: Pointer, b: Pointer, zero: Pointer, *sizes: Any
) -> None:
    rows, depth, columns = sizes
    together = f.max(_CHUNK_WORK // f.max(depth * columns, 1), 1)
    first = f.chunks((rows + together - 1) // together) * together
    takes_all, listed = zero[0].differs(0), f.scratch.view(np.int64)
    lanes, vectors = f.target.lanes(a.dtype), 8
    step, rest = lanes * vectors, columns % (lanes * vectors)
    for row in f.range(first, f.min(first + together, rows)):
        left, result = a + row * depth, out + row * columns
        for start in f.range(0, f.max(depth, 1), _DEPTH_BLOCK):
            stop = f.min(start + _DEPTH_BLOCK, depth)
            count = _list_nonzeros(f, listed, left, (start, stop), takes_all)
            for low, high, width in ((0, columns - rest, step), (columns - rest, columns, rest)):
                pieces = [(at, min(lanes, width - at)) for at in range(0, width, lanes)]
                for column in f.range(low, high, max(width, 1)):
                    totals = [f.variable(f.constant(0, a.dtype, size)) for _, size in pieces]
                    with f.when(start > 0):
                        for total, (at, size) in zip(totals, pieces, strict=True):
                            total.value = (result + column + at).load(size)
                    for number in f.range(count):
                        k = listed[number]
                        factor, line = left[k], b + (k * columns + column)
                        for total, (at, size) in zip(totals, pieces, strict=True):
                            total.value = f.fma(factor, (line + at).load(size), total.value)
                    for total, (at, _) in zip(totals, pieces, strict=True):
                        (result + column + at).store(total.value)


def _list_nonzeros(
    f: KernelBuilder, listed: Pointer, row: Pointer, bounds: tuple[Int, Int], takes_all: Value
) -> Value:
    """Write down their positions, and return how many there are."""
    (start, stop), count = bounds, f.variable(0)
    rest = stop - (stop - start) % _WORD
    for first in f.range(start, rest, _WORD):
        found = f.value(
            f"bitcast {(row + first).load(_WORD).differs(0)} to i64", np.dtype(np.int64)
        )
        bits = f.variable(f.select(takes_all, -1, found))
        with f.while_(lambda bits=bits: bits.value.differs(0)):  # type: ignore[misc]
            lowest = f.call("i64", "llvm.cttz.i64", bits.value, f.constant(True, bool))
            listed[count.value] = first + Value(f, lowest, found.dtype)
            count.value, bits.value = count.value + 1, bits.value & bits.value - 1
    for at in f.range(rest, stop):
        listed[count.value] = at
        count.value += (row[at].differs(0) | takes_all).astype(np.int64)
    return count.value
