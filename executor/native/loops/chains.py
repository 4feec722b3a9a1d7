"""A RowChain as one kernel, in which each chunk takes a few rows through all the nests."""

from collections.abc import Collection
from math import prod
from typing import Any, NamedTuple

from feedline.executor.fusion.rows import RowChain, row_place
from feedline.executor.native.launch import SCRATCH_BYTES, KernelBuilder, Launch, RunTime, kernel
from feedline.executor.native.llvm.values import Int
from feedline.executor.native.loops.launches import CHUNK_COST, as_loops
from feedline.executor.native.loops.nests import Loops, write_loops
from feedline.executor.tape.ir import Buffer, View
from feedline.executor.tape.sizes import exact_quotient

_MIN_ROWS = 8  # so that what is computed once for each row fills a vector


class _Pass(NamedTuple):
    loops: Loops
    per_row: Any  # indices along its first axis
    private: tuple[tuple[int, int], ...]  # an arg, and the number of the temporary that it views


def chain_launch(chain: RowChain, private: Collection[Buffer]) -> Launch:
    """The `private` temporaries are used nowhere else, so a thread can keep them in its scratch."""
    places = {
        view.buffer: place
        for view in chain.writes
        if view.buffer in private and (place := row_place(view, chain.rows)) is not None
    }
    numbers = {buffer: number for number, buffer in enumerate(places)}
    passes = []
    for nest in chain.nests:
        views = [(at, arg) for at, arg in enumerate(nest.args) if isinstance(arg, View)]
        own = tuple((at, numbers[view.buffer]) for at, view in views if view.buffer in numbers)
        passes.append(_Pass(as_loops(nest), exact_quotient(nest.shape[0], chain.rows), own))
    labels = tuple(label for nest in chain.nests for label in nest.labels)
    strides = [stride for _, stride in places.values()]
    return _chain(passes, RunTime(chain.rows), strides, label=labels)


@kernel
def _chain(f: KernelBuilder, passes: tuple[_Pass, ...], rows: Int, strides: Any) -> None:
    cost = sum(loops.cost * per_row * prod(loops.shape[1:]) for loops, per_row, _ in passes)
    length = f.max(CHUNK_COST // f.max(cost, 1) // _MIN_ROWS, 1) * _MIN_ROWS
    length = f.select(cost > CHUNK_COST, 1, length)
    first = f.chunks((rows + length - 1) // length) * length
    last = f.min(first + length, rows)
    starts: list[Int] = [0]
    for stride in strides:
        starts.append(starts[-1] + (length * stride + 63) // 64 * 64)
    fits = starts[-1] <= SCRATCH_BYTES
    for loops, per_row, private in passes:
        args = list(loops.args)
        for arg, number in private:
            in_scratch = f.scratch + (starts[number] - first * strides[number])
            args[arg] = args[arg]._replace(start=f.select(fits, in_scratch, args[arg].start))
        bounds = [(first * per_row, last * per_row), *((0, size) for size in loops.shape[1:])]
        write_loops(f, loops._replace(args=tuple(args)), bounds)
