"""The convolution itself. With the filters turned round, it is the input's gradient too."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from feedline.executor.native.kernels.epilogue import Epilogue, finish
from feedline.executor.native.kernels.grid import (
    CORES,
    Span,
    ceil,
    claim,
    even_block,
    rounded,
    steps,
    unravel,
)
from feedline.executor.native.kernels.images import Images, dense
from feedline.executor.native.kernels.plan import typical
from feedline.executor.native.kernels.tile import Tile, choose_tile, multiply
from feedline.executor.native.kernels.winograd import transforms
from feedline.executor.native.kernels.winograd.patches import (
    OUTPUTS,
    STAGGER,
    Channels,
    FiniteCheck,
    Patch,
    Planes,
    both_ways,
    first_plane,
    patch_count,
    side_for,
)
from feedline.executor.native.kernels.winograd.transforms import Line
from feedline.executor.native.launch import SCRATCH_BYTES, KernelBuilder, Out, kernel
from feedline.executor.native.llvm.target import Target
from feedline.executor.native.llvm.values import FLOAT32, Pointer, Value
from feedline.executor.tape.ir import Instruction, View
from feedline.executor.tape.sizes import Int

_CACHED_FILTERS = 1 << 16  # elements; more than these are prefetched
_SMALL_FILTERS = 128 * 128  # pairs of channels; with more, a chunk takes twice the patches
_PATCHES = 24


class Filters(NamedTuple):
    start: Any
    outputs: int
    inputs: int
    window: int
    strides: tuple[Int, ...]

    def gather(self, f: KernelBuilder, span: Span, channel: Int, row: Int, column: Int) -> Value:
        """One weight of each of some filters."""
        places = zip((channel, row, column), self.strides[1:], strict=True)
        start = self.start + sum(at * stride for at, stride in places)
        vector = f.constant(0, FLOAT32, span.lanes)
        for lane in range(span.count):
            vector = vector.with_lane(lane, start[(span.start + lane) * self.strides[0]])
        return vector


class Plan(NamedTuple):
    """Transformed filters are stored as [block, point, panel, channel, filter]."""

    tile: Tile
    patches: int  # in a chunk
    block: int  # filters in a chunk
    plane: int  # the distance between points in the transformed filters


def convolve(
    target: Target, y: View, x: View, w: View, padding: tuple[Int, Int], epilogue: Epilogue
) -> Iterator[Instruction]:
    x = yield from dense(x)
    outputs, inputs, window, _ = w.shape
    patches, points = typical(patch_count(Images.of(y))), side_for(window) ** 2
    room = SCRATCH_BYTES // (4 * (points + 1) * rounded(max(outputs, inputs), 64))
    most = min(_PATCHES * (1 + (inputs * outputs > _SMALL_FILTERS)), room - 10)
    cuts = rounded(ceil(patches, most), 2) if patches > most else 1
    tile = choose_tile(target, w.dtype, ceil(patches, cuts), outputs)
    # Cutting the filters repeats the input's transform, so it is only done to fill the cores.
    block = rounded(ceil(outputs, ceil(CORES, cuts)), math.lcm(tile.width, 2 * tile.lanes))
    plan = Plan(tile, rounded(ceil(patches, cuts), tile.rows), block, block * inputs + STAGGER)
    filters = Filters(w, outputs, inputs, window, tuple(steps(w)))
    ready = View.new((ceil(outputs, block), points, plan.plane), w.dtype)
    yield winograd_filters(Out(ready), filters, plan._replace(patches=0))
    yield winograd(Images.of(y, True), Images.of(x), ready, filters, padding, plan, epilogue)


@kernel
def winograd_filters(f: KernelBuilder, out: Pointer, w: Filters, plan: Plan) -> None:
    width, side = plan.tile.width, side_for(w.window)
    (found,) = claim(f, (w.outputs, 2 * width))
    filters = Channels(*found, w.outputs, 2 * width)

    def load(channel: Int, row: Int) -> Callable[[Span], Line]:
        return lambda span: [w.gather(f, span, channel, row, at) for at in range(w.window)]

    def change(line: Line) -> Line:
        return transforms.normalised(transforms.evaluated(f, line, side))

    for channel in f.range(w.inputs):
        read = partial(load, channel)
        for column, span, line in both_ways(f, read, change, w.window, side, filters):
            block, panel, at = unravel(span.start, (0, plan.block // width, width))
            start = out + ((block * side * side + column) * plan.plane + panel * w.inputs * width)
            for row, value in enumerate(line):
                start[row * side * plan.plane + channel * width + at] = value


@kernel
def winograd(
    f: KernelBuilder,
    y: Images,
    x: Images,
    ready: Pointer,
    w: Filters,
    padding: tuple[Int, Int],
    plan: Plan,
    epilogue: Epilogue,
) -> None:
    """A plane has a row for each patch. Each product replaces the plane before its operand."""
    side, count = side_for(w.window), patch_count(y)
    per_chunk = even_block(f, count, plan.patches, plan.tile.rows)
    filters, (first, last) = claim(f, (w.outputs, plan.block), (count, per_chunk))
    pitch = rounded(max(w.inputs, min(plan.block, w.outputs)), plan.tile.lanes)
    start, distance = first_plane(f, side, pitch), plan.patches * pitch + STAGGER
    results = Planes(start, distance, side, Channels(*filters, w.outputs, pitch))
    inputs = Planes(start + distance, distance, side, Channels(0, w.inputs, w.inputs, pitch))

    for row in f.range(last - first):
        read = Patch.number(first + row, y).shifted(padding).reader(f, x, side)
        change = partial(transforms.of_input, f)
        inputs.write(row, both_ways(f, read, change, side, side, inputs.channels))

    ready += filters[0] // plan.block * (side * side * plan.plane)
    for point in f.range(side * side):
        _multiply(f, results, inputs, ready + point * plan.plane, point, last - first, plan.tile)

    for row in f.range(last - first):
        patch, check = Patch.number(first + row, y), FiniteCheck(f)
        change = partial(transforms.combined, f, count=OUTPUTS)
        columns, read = f.min(OUTPUTS, y.width - patch.left), results.reader(row)
        for column, span, line in both_ways(f, read, change, side, columns, results.channels):
            check.add(line)
            _store(f, y, patch, column, span, line, epilogue)
        with f.when(check.failed()):
            for column in f.range(columns):
                for (span,) in results.channels.spans(f, 1):
                    line = _directly(f, x, w, patch.shifted(padding), column, span)
                    _store(f, y, patch, column, span, line, epilogue)


def _multiply(
    f: KernelBuilder, out: Planes, left: Planes, right: Pointer, point: Int, count: Int, tile: Tile
) -> None:
    depth, filters = left.channels.whole, out.channels
    lead = ceil(tile.width, out.distance // filters.pitch // tile.rows)
    for across in filters.spans(f, tile.vectors):
        first = across[0].start - filters.start
        panel, ahead = right + first * depth, []
        for row in f.range(0, count, tile.rows):
            if out.side**2 * depth * filters.whole > _CACHED_FILTERS:
                ahead = [(panel + (row // tile.rows * lead + tile.width) * depth, lead)]
            source, target = left.at(point, row), out.at(point, row) + first
            rows = [source + i * filters.pitch for i in range(tile.rows)]
            sums = multiply(f, rows, lambda k: k, panel, tile.width, across, depth, ahead=ahead)
            for i, values in enumerate(sums):
                for j, value in enumerate(values):
                    target[i * filters.pitch + j * tile.lanes] = value


def _store(
    f: KernelBuilder, y: Images, patch: Patch, column: Int, span: Span, line: Line, then: Epilogue
) -> None:
    fits = isinstance(y.height, int) and y.height % OUTPUTS == 0
    top = y.offset(patch.image, patch.top, patch.left + column)
    for row, value in enumerate(line):
        with f.when(fits or not row or patch.top + row < y.height):
            offset = top + row * y.width * y.channels
            span.store(y.start + offset, finish(f, then, value, offset, span))


def _directly(
    f: KernelBuilder, x: Images, w: Filters, patch: Patch, column: Int, span: Span
) -> Line:
    """A column of a patch's outputs, by the definition."""
    sums = [f.variable(f.constant(0, FLOAT32, span.lanes)) for _ in range(OUTPUTS)]
    for cell in f.range(w.window**2):
        down, across = unravel(cell, (w.window, w.window))
        pixels = [patch.pixels(f, x, down + row, [across + column])[0] for row in range(OUTPUTS)]
        for channel in f.range(w.inputs):
            weights = w.gather(f, span, channel, down, across)
            for pixel, each in zip(pixels, sums, strict=True):
                each.value = f.fma(pixel[channel], weights, each.value)
    return [each.value for each in sums]
