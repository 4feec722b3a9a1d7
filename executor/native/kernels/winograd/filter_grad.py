"""The filters' gradient: sums over all patches at each point, which are transformed back once."""

from collections.abc import Iterator
from functools import partial

from feedline.executor.native.kernels.grid import Span, ceil, claim, rounded, unravel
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
from feedline.executor.tape.ir import Instruction, Map, Reduce, View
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
    parts = 1 << max(min(patches // _PART_PATCHES, _MAX_CHUNKS // blocks), 1).bit_length() - 1
    tile = choose_tile(target, dw.dtype, min(channels, _BLOCK), min(filters, _BLOCK))
    if filters > _BLOCK and _BLOCK % tile.width:
        tile = choose_tile(target, dw.dtype, min(channels, _BLOCK), 2 * tile.lanes)
    sums = View.new((parts, *dw.shape), dw.dtype, (0, 3, 4, 2, 1))
    yield winograd_filter_grad(Out(sums), Images.of(dy), Images.of(x), window, padding, parts, tile)
    if parts > 1:
        total = View.new((1, *dw.shape), dw.dtype, (0, 3, 4, 2, 1))
        yield Reduce("add", total, (sums,))
        sums = total
    yield Map("copy", dw, (sums._replace(shape=dw.shape, strides=sums.strides[1:]),))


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
    """out[part, row, column, channel, filter]."""
    side, lanes, count = side_for(window), tile.lanes, patch_count(dy)
    (part, _), *ranges = claim(f, (parts, 1), (x.channels, _BLOCK), (dy.channels, _BLOCK))
    first = part * ceil(count, parts)
    last = f.min(first + ceil(count, parts), count)
    channels, filters = (
        Channels(*found, whole, rounded(min(whole, _BLOCK), lanes))
        for found, whole in zip(ranges, (x.channels, dy.channels), strict=True)
    )
    points, start = side * side, first_plane(f, side, max(channels.pitch, filters.pitch))
    left = Planes(start, _PATCHES * channels.pitch + STAGGER, side, channels)
    right = Planes(left.at(points), _PATCHES * filters.pitch + STAGGER, side, filters)
    height = rounded(channels.pitch, tile.rows)
    sums = Planes(right.at(points), height * filters.pitch + STAGGER, side, filters)
    for at in f.range(0, points * sums.distance, lanes):
        sums.start[at] = f.constant(0, out.dtype, lanes)

    of_x, of_dy = partial(transforms.of_input, f), partial(transforms.evaluated, f, side=side)
    for begun in f.range(first, last, _PATCHES):
        depth = f.min(last - begun, _PATCHES)
        for row in f.range(depth):
            patch = Patch.number(begun + row, dy)
            read = patch.shifted(padding).reader(f, x, side, channels.start)
            left.write(row, both_ways(f, read, of_x, side, side, channels))
            read = patch.reader(f, dy, OUTPUTS, filters.start)
            right.write(row, both_ways(f, read, of_dy, OUTPUTS, side, filters))
        for point in f.range(points):
            _add_product(f, sums, left, right, point, depth, tile)

    def back(line: Line) -> Line:
        return transforms.combined(f, transforms.normalised(line), window)

    cell, check = x.channels * dy.channels, FiniteCheck(f)
    out += part * (window * window * cell)
    for channel in f.range(channels.start, channels.stop):
        read = sums.reader(channel - channels.start)
        for column, span, line in both_ways(f, read, back, side, window, filters):
            check.add(line)
            for cell_row, value in enumerate(line):
                span.store(
                    out + ((cell_row * window + column) * cell + channel * dy.channels), value
                )
    with f.when(check.failed()):
        _directly(f, out, dy, x, window, padding, (first, last), channels, filters)


def _add_product(
    f: KernelBuilder, out: Planes, left: Planes, right: Planes, point: Int, depth: Int, tile: Tile
) -> None:
    channels, filters = left.channels, right.channels
    for row in f.range(0, channels.stop - channels.start, tile.rows):
        source = left.at(point) + row
        rows = [source + i for i in range(tile.rows)]
        for across in filters.spans(f, tile.vectors):
            first = across[0].start - filters.start
            panel, target = right.at(point) + first, out.at(point, row) + first
            sums = multiply(
                f, rows, lambda k: k * channels.pitch, panel, filters.pitch, across, depth
            )
            for i, values in enumerate(sums):
                for j, value in enumerate(values):
                    place = target + (i * filters.pitch + j * tile.lanes)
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
            for channel in f.range(channels.start, channels.stop):
                for (span,) in filters.spans(f, 1):
                    yield channel, out + (cell * x.channels + channel) * dy.channels, span

        for _, sums, span in places():
            span.store(sums, f.constant(0, out.dtype, span.lanes))
        for index in f.range(numbers[0] * OUTPUTS**2, numbers[1] * OUTPUTS**2):
            number, row, column = unravel(index, (0, OUTPUTS, OUTPUTS))
            patch = Patch.number(number, dy)
            with f.when((patch.top + row < dy.height) & (patch.left + column < dy.width)):
                gradient = dy.at(patch.image, patch.top + row, patch.left + column)
                corner = patch.shifted(padding)
                (pixel,) = corner.pixels(f, x, row + down, [column + across], channels.start)
                for channel, sums, span in places():
                    span.store(sums, f.fma(pixel[channel], span.load(gradient), span.load(sums)))
