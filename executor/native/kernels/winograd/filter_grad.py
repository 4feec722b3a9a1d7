"""The filters' gradient: sums over all patches at each point, which are transformed back once."""

from collections.abc import Iterator
from functools import partial

from feedline.executor.native.kernels.grid import Span, ceil, claim, rounded, spans, unravel
from feedline.executor.native.kernels.images import Images, dense
from feedline.executor.native.kernels.plan import typical
from feedline.executor.native.kernels.tile import Tile, choose_tile, multiply
from feedline.executor.native.kernels.winograd import transforms
from feedline.executor.native.kernels.winograd.transforms import POINTS, SIDE, Channels, Line, Patch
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
    filters, channels, side, _ = dw.shape
    patches = typical(transforms.patches(Images.of(dy), SIDE + 1 - side))
    blocks = ceil(filters, _BLOCK) * ceil(channels, _BLOCK)
    parts = 1 << max(min(patches // _PART_PATCHES, _MAX_CHUNKS // blocks), 1).bit_length() - 1
    tile = choose_tile(target, dw.dtype, min(channels, _BLOCK), min(filters, _BLOCK))
    if filters > _BLOCK and _BLOCK % tile.width:
        tile = choose_tile(target, dw.dtype, min(channels, _BLOCK), 2 * tile.lanes)
    sums = View.new((parts, *dw.shape), dw.dtype, (0, 3, 4, 2, 1))
    yield winograd_filter_grad(Out(sums), Images.of(dy), Images.of(x), side, padding, parts, tile)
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
    side, lanes = SIDE + 1 - window, tile.lanes
    (part, _), *ranges = claim(f, (parts, 1), (x.channels, _BLOCK), (dy.channels, _BLOCK))
    channels, filters = (
        Channels(*found, whole, rounded(min(whole, _BLOCK), lanes))
        for found, whole in zip(ranges, (x.channels, dy.channels), strict=True)
    )
    count = transforms.patches(dy, side)
    first = part * ceil(count, parts)
    last = f.min(first + ceil(count, parts), count)
    heights = _PATCHES, _PATCHES, rounded(channels.pitch, tile.rows)
    pitches = channels.pitch, filters.pitch, filters.pitch
    x_plane, dy_plane, plane = (
        h * p + transforms.STAGGER for h, p in zip(heights, pitches, strict=True)
    )
    left = transforms.spare_scratch(f, max(pitches))
    right = left + POINTS * x_plane
    sums = right + POINTS * dy_plane
    for at in f.range(0, POINTS * plane, lanes):
        sums[at] = f.constant(0, out.dtype, lanes)

    for start in f.range(first, last, _PATCHES):
        depth = f.min(last - start, _PATCHES)
        for row in f.range(depth):
            patch = Patch.number(start + row, dy, side)
            for images, corner, size, change, run, planes, distance in (
                (x, patch.shifted(padding), SIDE, transforms.of_input, channels, left, x_plane),
                (dy, patch, side, transforms.evaluated, filters, right, dy_plane),
            ):
                read = corner.reader(f, images, size, run.start)
                points = transforms.both_ways(f, read, partial(change, f), (size, SIDE), run)
                transforms.scatter(planes + row * run.pitch, distance, points, run)
        for point in f.range(POINTS):
            places = sums + point * plane, left + point * x_plane, right + point * dy_plane
            _add_product(f, *places, depth, channels, filters, tile)

    def back(line: Line) -> Line:
        return transforms.combined(f, transforms.normalised(line), window)

    cell = x.channels * dy.channels
    out += part * (window * window * cell)
    total = f.variable(f.constant(0, out.dtype, lanes))
    for channel in f.range(*channels[:2]):
        read = transforms.gathered(
            sums + (channel - channels.start) * filters.pitch, plane, filters
        )
        for column, span, line in transforms.both_ways(f, read, back, (SIDE, window), filters):
            total.value += line[0] + line[-1]
            for row, value in enumerate(line):
                span.store(out + ((row * window + column) * cell + channel * dy.channels), value)
    with f.when(transforms.is_spoilt(f, total.value)):
        _directly(f, out, dy, x, window, padding, (first, last), channels, filters)


def _add_product(
    f: KernelBuilder,
    out: Pointer,
    left: Pointer,
    right: Pointer,
    depth: Int,
    channels: Channels,
    filters: Channels,
    tile: Tile,
) -> None:
    for row in f.range(0, channels.stop - channels.start, tile.rows):
        rows = [left + row + i for i in range(tile.rows)]
        for across in spans(f, *filters[:3], tile.lanes, tile.vectors):
            first = across[0].start - filters.start
            found = multiply(
                f, rows, lambda k: k * channels.pitch, right + first, filters.pitch, across, depth
            )
            corner = out + (row * filters.pitch + first)
            for i, values in enumerate(found):
                for j, value in enumerate(values):
                    place = corner + (i * filters.pitch + j * tile.lanes)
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
    side, lanes = SIDE + 1 - window, f.target.lanes()
    for cell in f.range(window * window):
        down, across = unravel(cell, (window, window))

        def places(cell: Int = cell) -> Iterator[tuple[Int, Pointer, Span]]:
            for channel in f.range(*channels[:2]):
                for (span,) in spans(f, *filters[:3], lanes):
                    yield channel, out + (cell * x.channels + channel) * dy.channels, span

        for _, sums, span in places():
            span.store(sums, f.constant(0, out.dtype, lanes))
        for index in f.range(numbers[0] * side * side, numbers[1] * side * side):
            number, row, column = unravel(index, (0, side, side))
            patch = Patch.number(number, dy, side)
            with f.when((patch.top + row < dy.height) & (patch.left + column < dy.width)):
                gradient = dy.at(patch.image, patch.top + row, patch.left + column)
                corner = patch.shifted(padding)
                (pixel,) = corner.pixels(f, x, row + down, [column + across], channels.start)
                for channel, sums, span in places():
                    span.store(sums, f.fma(pixel[channel], span.load(gradient), span.load(sums)))
