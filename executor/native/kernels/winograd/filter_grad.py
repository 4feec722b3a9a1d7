"""The filters' gradient: sums over all patches at each point, which are transformed back once."""

from collections.abc import Iterator
from functools import partial

from feedline.executor.native.kernels.grid import (
    Span,
    add_parts,
    ceil,
    claim,
    power_of_two,
    rounded,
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
from feedline.executor.native.launch import KernelBuilder, Out, kernel
from feedline.executor.native.llvm.target import Target
from feedline.executor.native.llvm.values import Pointer
from feedline.executor.tape.ir import Instruction, View
from feedline.executor.tape.sizes import Int

_BLOCK = 64  # channels, and filters, in a chunk
_PATCHES = 32  # transformed at a time
_PART_PATCHES, _MAX_CHUNKS = 96, 16


def filter_grad(
    target: Target, dw: View, dy: View, x: View, padding: tuple[Int, Int]
) -> Iterator[Instruction]:
    dy = yield from dense(dy)
    x = yield from dense(x)
    filters, channels, window, _ = dw.shape
    patches = typical(patch_count(Images.of(dy)))
    blocks = ceil(filters, _BLOCK) * ceil(channels, _BLOCK)
    parts = power_of_two(min(patches // _PART_PATCHES, _MAX_CHUNKS // blocks))
    tile = choose_tile(target, dw.dtype, min(filters, _BLOCK), min(channels, _BLOCK))
    if channels > _BLOCK and _BLOCK % tile.width:
        tile = choose_tile(target, dw.dtype, min(filters, _BLOCK), 2 * tile.lanes)
    sums = View.new((parts, *dw.shape), dw.dtype, (0, 1, 3, 4, 2))
    yield winograd_filter_grad(Out(sums), Images.of(dy), Images.of(x), window, padding, parts, tile)
    yield add_parts(dw, sums)


@kernel
def winograd_filter_grad(
    f: KernelBuilder,
    out: Pointer,
    dy: Images,
    x: Images,
    window: int,
    padding: tuple[Int, Int],
    parts: int,
    tile: Tile,
) -> None:
    """out[part, filter, row, column, channel]."""
    side, lanes, count = side_for(window), tile.lanes, patch_count(dy)
    (part, _), *ranges = claim(f, (parts, 1), (x.channels, _BLOCK), (dy.channels, _BLOCK))
    first = part * ceil(count, parts)
    last = f.min(first + ceil(count, parts), count)
    channels, filters = (
        Channels(*found, whole, rounded(min(whole, _BLOCK), lanes))
        for found, whole in zip(ranges, (x.channels, dy.channels), strict=True)
    )
    points, start = side * side, first_plane(f, side, max(channels.pitch, filters.pitch))
    left = Planes(start, _PATCHES * filters.pitch + STAGGER, side, filters)
    right = Planes(left.at(points), _PATCHES * channels.pitch + STAGGER, side, channels)
    height = rounded(filters.pitch, tile.rows)
    sums = Planes(right.at(points), height * channels.pitch + STAGGER, side, channels)
    for at in f.range(0, points * sums.distance, lanes):
        sums.start[at] = f.constant(0, out.dtype, lanes)

    of_x, of_dy = partial(transforms.of_input, f), partial(transforms.evaluated, f, side=side)
    for begun in f.range(first, last, _PATCHES):
        depth = f.min(last - begun, _PATCHES)
        for row in f.range(depth):
            patch = Patch.number(begun + row, dy)
            read = patch.shifted(padding).reader(f, x, side, channels.start)
            right.write(row, both_ways(f, read, of_x, side, side, channels))
            read = patch.reader(f, dy, OUTPUTS, filters.start)
            left.write(row, both_ways(f, read, of_dy, OUTPUTS, side, filters))
        for point in f.range(points):
            _add_product(f, sums, left, right, point, depth, tile)

    def back(line: Line) -> Line:
        return transforms.combined(f, transforms.normalised(line), window)

    size, check = window * window * x.channels, FiniteCheck(f)
    out += part * (dy.channels * size)
    for number in f.range(filters.start, filters.stop):
        read = sums.reader(number - filters.start)
        for column, span, line in both_ways(f, read, back, side, window, channels):
            check.add(line)
            for down, value in enumerate(line):
                span.store(out + (number * size + (down * window + column) * x.channels), value)
    with f.when(check.failed()):
        _directly(f, out, dy, x, window, padding, (first, last), channels, filters)


def _add_product(
    f: KernelBuilder, out: Planes, left: Planes, right: Planes, point: Int, depth: Int, tile: Tile
) -> None:
    filters, channels = left.channels, right.channels
    for row in f.range(0, filters.stop - filters.start, tile.rows):
        source = left.at(point) + row
        rows = [source + i for i in range(tile.rows)]
        for across in channels.spans(f, tile.vectors):
            first = across[0].start - channels.start
            panel, target = right.at(point) + first, out.at(point, row) + first
            sums = multiply(
                f, rows, lambda k: k * filters.pitch, panel, channels.pitch, across, depth
            )
            for i, values in enumerate(sums):
                for j, value in enumerate(values):
                    place = target + (i * channels.pitch + j * tile.lanes)
                    place.store(place.load(tile.lanes) + value)


def _directly(
    f: KernelBuilder,
    out: Pointer,
    dy: Images,
    x: Images,
    window: int,
    padding: tuple[Int, Int],
    numbers: tuple[Int, Int],
    channels: Channels,
    filters: Channels,
) -> None:
    for cell in f.range(window * window):
        down, across = unravel(cell, (window, window))

        def places(cell: Int = cell) -> Iterator[tuple[Int, Pointer, Span]]:
            for number in f.range(filters.start, filters.stop):
                for (span,) in channels.spans(f, 1):
                    yield number, out + (number * window * window + cell) * x.channels, span

        for _, sums, span in places():
            span.store(sums, f.constant(0, out.dtype, span.lanes))
        for index in f.range(numbers[0] * OUTPUTS**2, numbers[1] * OUTPUTS**2):
            which, row, column = unravel(index, (0, OUTPUTS, OUTPUTS))
            patch = Patch.number(which, dy)
            with f.when((patch.top + row < dy.height) & (patch.left + column < dy.width)):
                gradient = dy.at(patch.image, patch.top + row, patch.left + column)
                corner = patch.shifted(padding)
                (pixel,) = corner.pixels(f, x, row + down, [column + across], channels.start)
                for number, sums, span in places():
                    span.store(sums, f.fma(gradient[number], span.load(pixel), span.load(sums)))
