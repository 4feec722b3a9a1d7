"""One kernel for matrix products and direct convolutions, which differ only in their strides."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from feedline.executor.native.kernels.block import Block, Sums
from feedline.executor.native.kernels.epilogue import Epilogue, finish, operands
from feedline.executor.native.kernels.grid import (
    add_parts,
    ceil,
    claim,
    even_block,
    is_,
    total,
)
from feedline.executor.native.kernels.plan import Axes, Plan, plan
from feedline.executor.native.kernels.prepacking import prepacked
from feedline.executor.native.kernels.skipping import SkippingBlock, skipping_plan, suits_skipping
from feedline.executor.native.launch import KernelBuilder, Out, RunTime, kernel
from feedline.executor.native.llvm.target import Target
from feedline.executor.native.llvm.values import Pointer
from feedline.executor.tape.ir import Instruction, View
from feedline.executor.tape.sizes import Int


class Overlap(NamedTuple):
    """For results that share memory, and are added to it.

    A chunk then takes the whole stack and all columns of a `band` of rows. If neighbouring bands
    overlap too, the even ones go in one `turn` and the odd ones in the next.
    """

    band: Int
    turns: int
    turn: Any = 0


def contract(
    target: Target,
    out: View,
    left: View,
    right: View,
    axes: Axes,
    epilogue: Epilogue = (),
    prepack: bool = False,
    overlap: Overlap | None = None,
    rectified: bool = False,
) -> Iterator[Instruction]:
    """The views give only where each operand starts, and what memory it may touch.

    `prepack` packs the right operand in an instruction of its own. `rectified` says that the left
    one has the zeros of a ReLU.
    """
    axes = axes.simplified()
    sizes = total(axes.stack), total(axes.depth), axes.columns.size
    prepack = prepack and all(isinstance(size, int) and size for size in sizes)
    may_split = not (epilogue or overlap) and out.is_dense(out.order)
    may_split = may_split and is_(out.size - sizes[0] * total(axes.rows) * sizes[2], 0)
    if rectified and not overlap and suits_skipping(target, out.dtype, axes, prepack):
        cuts = skipping_plan(target, out.dtype, axes, prepack, may_split)
    else:
        cuts = plan(target, out.dtype, axes, prepack, may_split, whole=bool(overlap))
    if prepack:
        right = yield from prepacked(right, axes, cuts)
    if overlap:
        for turn in range(overlap.turns):
            yield product(
                Out(out), left, right, axes, cuts, (), overlap._replace(turn=RunTime(turn))
            )
    elif cuts.parts == 1:
        yield product(Out(out), left, right, axes, cuts, epilogue, None)
    else:
        parts = View.new((cuts.parts, *out.shape), out.dtype, [0, *(a + 1 for a in out.order)])
        yield product(Out(parts), left, right, axes, cuts, (), None)
        yield add_parts(out, parts)


@kernel
def product(
    f: KernelBuilder,
    out: Pointer,
    left: Pointer,
    right: Pointer,
    axes: Axes,
    cuts: Plan,
    epilogue: Epilogue,
    overlap: Overlap | None,
) -> None:
    layers, height, depth = (total(each) for each in axes[:3])
    width, part = axes.columns.size, 0
    if overlap:
        ((start, _),) = claim(f, (height, overlap.band * overlap.turns))
        start += overlap.turn * overlap.band
        stack, rows, columns = (0, layers), (start, f.min(start + overlap.band, height)), (0, width)
    else:
        order = -1 if cuts.columns_first else 1
        face = [(height, even_block(f, height, cuts.rows, cuts.tile.rows)), (width, cuts.columns)]
        (part, _), stack, *found = claim(f, (cuts.parts, 1), (layers, cuts.stack), *face[::order])
        rows, columns = found[::order]
    share = ceil(depth, cuts.parts)
    first, last = f.min(part * share, depth), f.min(part * share + share, depth)
    out += part * (layers * height * width)
    for layer in f.range(*stack):
        for column in f.range(*columns, cuts.columns):
            across = column, f.min(column + cuts.columns, width)
            block = (SkippingBlock if cuts.skips_zeros else Block)(
                f, axes, cuts, layer, rows, across
            )
            for k in f.range(first, f.max(last, first + 1), cuts.depth):  # no depth gives zeros
                end = f.min(k + cuts.depth, last)
                for done in block.tiles(left, right, (k, end), [out, *operands(epilogue)]):
                    if overlap:
                        _add(f, out, done, rows[1])
                    else:
                        _store(f, out, done, k > first, end >= last, epilogue, block.corner.out)


def _store(
    f: KernelBuilder,
    out: Pointer,
    done: Sums,
    continues: Any,
    is_last: Any,
    epilogue: Epilogue,
    corner: Int,
) -> None:
    cells = [
        (place.out, span, f.variable(value))
        for place, values in zip(done.rows, done.values, strict=True)
        for span, value in zip(done.columns, values, strict=True)
    ]
    if continues is not False:
        with f.when(continues):
            for row, span, cell in cells:
                cell.value += span.load(out + row)
    if epilogue:
        with f.when(is_last):
            for row, span, cell in cells:
                cell.value = finish(f, epilogue, cell.value, row, span, corner)
    for row, span, cell in reversed(cells):  # so the last real row overwrites those past the end
        span.store(out + row, cell.value)


def _add(f: KernelBuilder, out: Pointer, done: Sums, stop: Int) -> None:
    for place, values in zip(done.rows, done.values, strict=True):
        with f.when(place.size < stop):
            for span, value in zip(done.columns, values, strict=True):
                span.store(out + place.out, span.load(out + place.out) + value)
