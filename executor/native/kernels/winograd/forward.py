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
    spans,
    steps,
    unravel,
)
from feedline.executor.native.kernels.images import Images, dense
from feedline.executor.native.kernels.plan import typical
from feedline.executor.native.kernels.tile import Tile, choose_tile, multiply
from feedline.executor.native.kernels.winograd import transforms
from feedline.executor.native.kernels.winograd.transforms import POINTS, SIDE, Channels, Line, Patch
from feedline.executor.native.launch import SCRATCH_BYTES, KernelBuilder, Out, kernel
from feedline.executor.native.llvm.target import Target
from feedline.executor.native.llvm.values import Pointer, Value
from feedline.executor.tape.ir import Instruction, View
from feedline.executor.tape.sizes import Int

_CACHED_FILTERS = 1 << 16  # elements


class Filters(NamedTuple):
    start: Any
    count: Int
    channels: int
    side: int
    strides: tuple[Int, ...]

    def gather(self, f: KernelBuilder, span: Span, channel: Int, row: Int, column: Int) -> Value:
        """One weight of each of some filters."""
        places = zip((channel, row, column), self.strides[1:], strict=True)
        start = self.start + sum(at * stride for at, stride in places)
        vector = f.constant(0, self.start.dtype, span.lanes)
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
    count, channels, side, _ = w.shape
    patches = typical(transforms.patches(Images.of(y), SIDE + 1 - side))
    room = SCRATCH_BYTES // (4 * (POINTS + 1) * rounded(max(count, channels), 64)) - 2
    most = min(24 if channels * count <= 128 * 128 else 48, room - 8)
    cuts = rounded(ceil(patches, most), 2) if patches > most * 1.2 else 1
    tile = choose_tile(target, w.dtype, min(ceil(patches, cuts), most), count)
    # Cutting the filters repeats the input's transform, so it is only done to fill the cores.
    block = rounded(ceil(count, ceil(CORES, cuts)), math.lcm(tile.width, 2 * tile.lanes))
    plane = block * channels + transforms.STAGGER
    plan = Plan(tile, rounded(min(ceil(patches, cuts), most), tile.rows), block, plane)
    filters = Filters(w, count, channels, side, tuple(steps(w)))
    ready = View.new((ceil(count, block), POINTS, plane), w.dtype)
    yield winograd_filters(Out(ready), filters, plan._replace(patches=0))
    yield winograd(Images.of(y, True), Images.of(x), ready, filters, padding, plan, epilogue)


@kernel
def winograd_filters(f: KernelBuilder, out: Pointer, w: Filters, plan: Plan) -> None:
    width = plan.tile.width
    (filters,) = claim(f, (w.count, 2 * width))
    run = Channels(*filters, w.count, 2 * width)

    def load(channel: Int, row: Int) -> Callable[[Span], Line]:
        return lambda span: [w.gather(f, span, channel, row, at) for at in range(w.side)]

    def change(line: Line) -> Line:
        return transforms.normalised(transforms.evaluated(f, line))

    for channel in f.range(w.channels):
        read = partial(load, channel)
        for column, span, line in transforms.both_ways(f, read, change, (w.side, SIDE), run):
            block, panel, at = unravel(span.start, (0, plan.block // width, width))
            start = out + ((block * POINTS + column) * plan.plane + panel * w.channels * width)
            for row, value in enumerate(line):
                start[row * SIDE * plan.plane + channel * width + at] = value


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
    side, tile = SIDE + 1 - w.side, plan.tile
    count = transforms.patches(y, side)
    per_chunk = even_block(f, count, plan.patches, tile.rows)
    filters, (first, last) = claim(f, (w.count, plan.block), (count, per_chunk))
    pitch = rounded(max(w.channels, min(plan.block, w.count)), tile.lanes)
    plane = plan.patches * pitch + transforms.STAGGER
    planes = transforms.spare_scratch(f, pitch)
    inputs, outputs = Channels(0, w.channels, w.channels, pitch), Channels(*filters, w.count, pitch)

    for index in f.range(first, last):
        read = Patch.number(index, y, side).shifted(padding).reader(f, x, SIDE)
        points = transforms.both_ways(
            f, read, partial(transforms.of_input, f), (SIDE, SIDE), inputs
        )
        transforms.scatter(planes + (plane + (index - first) * pitch), plane, points, inputs)

    ready += filters[0] // plan.block * (POINTS * plan.plane)
    for point in f.range(POINTS):
        _multiply(
            f,
            planes + point * plane,
            plane,
            ready + point * plan.plane,
            last - first,
            w,
            plan,
            outputs,
        )

    for index in f.range(first, last):
        patch, total = (
            Patch.number(index, y, side),
            f.variable(f.constant(0, "float32", tile.lanes)),
        )
        read = transforms.gathered(planes + (index - first) * pitch, plane, outputs)
        change = partial(transforms.combined, f, count=side)
        sides = SIDE, f.min(side, y.width - patch.left)
        for column, span, line in transforms.both_ways(f, read, change, sides, outputs):
            total.value += line[0] + line[-1]  # between them, these two depend on every point
            _store(f, y, patch, column, span, line, epilogue)
        with f.when(transforms.is_spoilt(f, total.value)):
            for column in f.range(sides[1]):
                for (span,) in spans(f, *filters, w.count, tile.lanes):
                    line = _directly(f, x, w, patch.shifted(padding), column, span)
                    _store(f, y, patch, column, span, line, epilogue)


def _multiply(
    f: KernelBuilder,
    out: Pointer,
    plane: int,
    right: Pointer,
    count: Int,
    w: Filters,
    plan: Plan,
    filters: Channels,
) -> None:
    tile, pitch = plan.tile, filters.pitch
    lead = ceil(tile.width, plan.patches // tile.rows)
    for across in spans(f, *filters[:3], tile.lanes, tile.vectors):
        first = across[0].start - filters.start
        panel = right + first * w.channels
        for row in f.range(0, count, tile.rows):
            start, ahead = out + row * pitch, None
            if POINTS * w.channels * w.count > _CACHED_FILTERS:
                ahead = panel + (row // tile.rows * lead + tile.width) * w.channels, lead
            rows = [start + (plane + i * pitch) for i in range(tile.rows)]
            sums = multiply(
                f, rows, lambda k: k, panel, tile.width, across, w.channels, ahead=ahead
            )
            for i, values in enumerate(sums):
                for j, value in enumerate(values):
                    (start + first)[i * pitch + j * tile.lanes] = value


def _store(
    f: KernelBuilder,
    y: Images,
    patch: Patch,
    column: Int,
    span: Span,
    line: Line,
    epilogue: Epilogue,
) -> None:
    fits = isinstance(y.height, int) and y.height % len(line) == 0
    top = y.offset(patch.image, patch.top, patch.left + column)
    for row, value in enumerate(line):
        with f.when(fits or not row or patch.top + row < y.height):
            offset = top + row * y.width * y.channels
            span.store(y.start + offset, finish(f, epilogue, value, offset, span))


def _directly(
    f: KernelBuilder, x: Images, w: Filters, patch: Patch, column: Int, span: Span
) -> Line:
    """A column of a patch's outputs, by the definition."""
    sums = [f.variable(f.constant(0, "float32", span.lanes)) for _ in range(SIDE + 1 - w.side)]
    for cell in f.range(w.side * w.side):
        down, across = unravel(cell, (w.side, w.side))
        pixels = [patch.pixels(f, x, down + row, [across + column])[0] for row in range(len(sums))]
        for channel in f.range(w.channels):
            weights = w.gather(f, span, channel, down, across)
            for pixel, each in zip(pixels, sums, strict=True):
                each.value = f.fma(pixel[channel], weights, each.value)
    return [each.value for each in sums]
