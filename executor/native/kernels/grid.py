"""Index arithmetic for kernels. It takes ints and run-time values alike."""

import math
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from feedline.executor.native.launch import KernelBuilder
from feedline.executor.native.llvm.values import Pointer, Value
from feedline.executor.tape.ir import Instruction, Map, Reduce, View
from feedline.executor.tape.sizes import Int, same

# Only cuts that leave every sum in its order may follow this, so results do not depend on it.
CORES = min(os.cpu_count() or 1, 16)


class Axis(NamedTuple):
    """An index of a contraction, with its strides in elements."""

    size: Int
    left: Int = 0
    right: Int = 0
    out: Int = 0


def steps(view: View) -> list[Int]:
    """A view's strides in elements."""
    return [stride // view.dtype.itemsize for stride in view.strides]


def merged(axes: Sequence[Axis]) -> tuple[Axis, ...]:
    """The same walk in as few axes as possible, and at least one."""
    kept: list[Axis] = []
    for axis in axes:
        if kept and same(kept[-1][1:], [stride * axis.size for stride in axis[1:]]):
            kept[-1] = axis._replace(size=kept[-1].size * axis.size)
        elif not same(axis.size, 1):
            kept.append(axis)
    return tuple(kept) or (Axis(1),)


def total(axes: Sequence[Axis]) -> Int:
    return math.prod(axis.size for axis in axes)


def ceil(count: Int, unit: Int) -> Int:
    return (count + (unit - 1)) // unit


def rounded(count: Int, unit: Int) -> Int:
    return ceil(count, unit) * unit


def power_of_two(limit: int) -> int:
    """The largest within the limit, and at least one: a number of chunks that cores can share."""
    return 1 << max(limit, 1).bit_length() - 1


def add_parts(out: View, parts: View) -> Instruction:
    """Chunks that share a sum each make a part of it, which keeps its order fixed."""
    whole = out._replace(shape=(1, *out.shape), strides=(parts.strides[0], *out.strides))
    return Map("copy", whole, (parts,)) if parts.shape[0] == 1 else Reduce("add", whole, (parts,))


def divisor(size: Int) -> Int:
    """The size of an axis, made safe to divide by. An empty one has only the index zero."""
    return size.code.intrinsic("smax", size, 1) if isinstance(size, Value) else max(size, 1)


def unravel(index: Int, sizes: Sequence[Int]) -> list[Int]:
    indices: list[Int] = []
    for size in sizes[:0:-1]:
        outer = index // divisor(size)
        indices.insert(0, index - outer * size)
        index = outer
    return [index, *indices]


def locate(index: Int, axes: Sequence[Axis]) -> Axis:
    """The offsets of a flat index, in the places of the strides."""
    pairs = list(zip(unravel(index, [axis.size for axis in axes]), axes, strict=True))
    return Axis(index, *(sum(at * axis[side] for at, axis in pairs) for side in (1, 2, 3)))


def even_block(f: KernelBuilder, count: Int, most: int, unit: int = 1) -> Int:
    """A block size, in whole units, that cuts `count` into one block or an even number."""
    blocks = f.select(count > most, rounded(ceil(count, most), 2), 1)
    return f.max(rounded(ceil(count, blocks), unit), unit)


def claim(f: KernelBuilder, *cuts: tuple[Int, Int]) -> list[tuple[Int, Int]]:
    """Cut a box by (size, block) along each axis, and get the ranges of this chunk's piece."""
    counts = [ceil(size, divisor(block)) for size, block in cuts]
    indices = unravel(f.chunks(math.prod(counts)), counts)
    return [
        (0, size) if is_(count, 1) else (at * block, f.min(at * block + block, size))
        for at, count, (size, block) in zip(indices, counts, cuts, strict=True)
    ]


def is_(value: Any, number: int) -> bool:
    """Whether a size is known to be `number` when the kernel is written."""
    return isinstance(value, int) and value == number


class Span(NamedTuple):
    """One vector's worth of a run of elements: where it starts, and how many lanes are real."""

    start: Int
    count: Int
    lanes: int
    mask: Value | None

    def load(self, run: Pointer) -> Value:
        first: Pointer = run + self.start
        return first.load(self.lanes, self.mask)

    def store(self, run: Pointer, value: Value) -> None:
        if self.mask is not None and isinstance(self.count, int):  # AMD's masked stores are slow
            (run + self.start).store(value.shuffle(range(self.count)))
        else:
            (run + self.start).store(value, self.mask)


def spans(
    f: KernelBuilder, start: Int, stop: Int, whole: Int, lanes: int, vectors: int = 1
) -> Iterator[list[Span]]:
    """A loop over part of a run of `whole` elements, `vectors` at a time, and then over the rest.

    `start` is a multiple of that width, and so is `stop` unless it is the run's end.
    """
    width = lanes * vectors
    if not isinstance(whole, int) or whole >= width:
        for at in f.range(start, stop - (width - 1), width):
            yield [Span(at + offset, lanes, lanes, None) for offset in range(0, width, lanes)]
    if not is_(rest := whole % width, 0):
        with f.when(stop > whole - rest):
            yield [
                Span(whole - rest + at, f.min(rest - at, lanes), lanes, f.mask(rest - at, lanes))
                for at in range(0, rest if isinstance(rest, int) else width, lanes)
            ]
