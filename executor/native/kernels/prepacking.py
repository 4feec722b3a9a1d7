"""Packs all of a right operand ahead of its product, in the order in which that reads it."""

import math
from collections.abc import Generator

from feedline.executor.native.kernels.block import block_offset, in_block, of_right, pack_right
from feedline.executor.native.kernels.grid import Axis, ceil, claim, is_, locate, total
from feedline.executor.native.kernels.packing import pack_strided
from feedline.executor.native.kernels.plan import Axes, Plan
from feedline.executor.native.launch import KernelBuilder, Out, kernel
from feedline.executor.native.llvm.values import Pointer
from feedline.executor.tape.ir import Instruction, View
from feedline.executor.tape.sizes import Int, example

_CHUNK_ELEMENTS = 8192


def prepacked(right: View, axes: Axes, cuts: Plan) -> Generator[Instruction, None, View]:
    axes = Axes(of_right(axes.stack), (), of_right(axes.depth), axes.columns)
    blocks = ceil(axes.columns.size, cuts.columns), ceil(total(axes.depth), cuts.depth)
    packed = View.new((total(axes.stack), *blocks, cuts.block_size), right.dtype)
    sizes = [axis.size for axis in axes.depth]
    numbered = [axis._replace(out=math.prod(sizes[at + 1 :])) for at, axis in enumerate(axes.depth)]
    in_memory = sorted(numbered, key=lambda axis: -abs(example(axis.right)))
    yield pack(Out(packed), right, axes, tuple(in_memory), cuts)
    return packed


@kernel
def pack(
    f: KernelBuilder,
    packed: Pointer,
    right: Pointer,
    axes: Axes,
    in_memory: tuple[Axis, ...],
    cuts: Plan,
) -> None:
    """`in_memory` is the depth's axes in the order of `right`, with `out` for their own order."""
    depth, stride = total(axes.depth), axes.columns.right
    layers = ceil(_CHUNK_ELEMENTS, depth * axes.columns.size)
    stack, (first, last) = claim(f, (total(axes.stack), layers), (axes.columns.size, cuts.columns))
    lines = of_right(in_memory)
    for layer in f.range(*stack):
        source = right + locate(layer, axes.stack).right
        blocks = packed + block_offset(axes, cuts, layer, first, 0)

        def place(number: Int, column: Int, blocks: Pointer = blocks) -> Pointer:
            k = locate(number, in_memory).out
            return in_block(
                blocks + k // cuts.depth * cuts.block_size, cuts, k % cuts.depth, column
            )

        def line(number: Int, source: Pointer = source) -> Pointer:
            start: Pointer = source + (first * stride + locate(number, lines).right)
            return start

        if is_(stride, 1):
            for k in f.range(0, depth, cuts.depth):
                block, span = blocks + k * cuts.columns, (k, f.min(k + cuts.depth, depth))
                pack_right(f, block, source, axes, cuts, (first, last), span)
        else:
            step = lines[0].right if len(lines) == 1 else None
            pack_strided(f, place, line, depth, last - first, stride, step)
