"""Depthwise convolution and pooling. Channels do not mix, so a vector holds several of them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline.executor.native.kernels.epilogue import Epilogue, finish
from feedline.executor.native.kernels.grid import Span, ceil, claim, rounded, spans, unravel
from feedline.executor.native.kernels.images import Images
from feedline.executor.native.launch import KernelBuilder, kernel
from feedline.executor.native.llvm.values import Pointer
from feedline.executor.tape.sizes import Int
from feedline.program.ops.image.windows import Slide

_VECTORS = 4  # sums in flight, to hide the latency of each
_UNROLLED_WINDOW = 3
_CHUNK_ELEMENTS = 16384

Slides = tuple[Slide, Slide]


def _lines(f: KernelBuilder, images: Images) -> tuple[Int, Int]:
    """Claims some of the rows of all images."""
    per_chunk = ceil(_CHUNK_ELEMENTS, f.max(images.width * images.channels, 1))
    return claim(f, (images.count * images.height, per_chunk))[0]


def _pixels(
    f: KernelBuilder,
    images: Images,
    lines: tuple[Int, Int],
    channels: tuple[Int, Int] | None = None,
) -> Iterator[tuple[Int, Int, Int, list[Span]]]:
    """A loop over image, row and column, and over the channels in groups of vectors."""
    lanes = f.target.lanes(images.start.dtype)
    first, last = channels or (0, images.channels)
    for line in f.range(*lines):
        image, row = unravel(line, (images.count, images.height))
        for column in f.range(images.width):
            for group in spans(f, first, last, images.channels, lanes, _VECTORS):
                yield image, row, column, group


def _along(f: KernelBuilder, slide: Slide, at: Int, backwards: bool) -> Iterator[tuple[Int, Int]]:
    """The cells of the window that meet the image along one axis, and where.

    `at` is a step. `backwards`, it is a place in the image, and the steps that see it are found.
    """
    small = isinstance(slide.window, int) and slide.window <= _UNROLLED_WINDOW
    known = all(isinstance(number, int) for number in slide)
    first, step = 0, 1
    if backwards and slide.dilation == 1:  # the other cells fall between the steps
        first, step = (at + slide.before) % slide.stride, slide.stride
    for cell in range(slide.window) if small else f.range(first, slide.window, step):
        shift = cell * slide.dilation - slide.before
        place = at - shift if backwards else at * slide.stride + shift
        meets = (place >= 0) & (place < (slide.steps * slide.stride if backwards else slide.size))
        if backwards:
            meets, place = meets & (place % slide.stride < 1), place // slide.stride
        elif small and known and 0 <= shift < slide.size - (slide.steps - 1) * slide.stride:
            meets = True
        with f.when(meets):
            yield cell, place


def _window(
    f: KernelBuilder, slides: Slides, row: Int, column: Int, backwards: bool = False
) -> Iterator[tuple[Int, Int, Int]]:
    row, column = f.alike(row, column)
    for i, down in _along(f, slides[0], row, backwards):
        for j, across in _along(f, slides[1], column, backwards):
            yield i * slides[1].window + j, down, across


@kernel
def depthwise(
    f: KernelBuilder,
    out: Images,
    x: Images,
    filters: Pointer | None,
    slides: Slides,
    backwards: bool,
    epilogue: Epilogue,
) -> None:
    """Sums over windows or, `backwards`, their gradient. `filters` is [cell, channel], or ones."""
    for image, row, column, group in _pixels(f, out, _lines(f, out)):
        sums = [f.variable(f.constant(0, x.start.dtype, span.lanes)) for span in group]
        for cell, down, across in _window(f, slides, row, column, backwards):
            source = x.at(image, down, across)
            for span, each in zip(group, sums, strict=True):
                if filters is None:
                    each.value += span.load(source)
                else:
                    weights = span.load(filters + cell * x.channels)
                    each.value = f.fma(span.load(source), weights, each.value)
        offset = out.offset(image, row, column)
        for span, each in zip(group, sums, strict=True):
            span.store(out.start + offset, finish(f, epilogue, each.value, offset, span))


@kernel
def depthwise_filter_grad(
    f: KernelBuilder, out: Pointer, dy: Images, x: Images, slides: Slides, parts: int
) -> None:
    """out[part, cell, channel], with the channels padded to whole vectors."""
    lanes, lines = f.target.lanes(out.dtype), dy.count * dy.height
    part, share, pitch = f.chunks(parts), ceil(lines, parts), rounded(x.channels, lanes)
    size = slides[0].window * slides[1].window * pitch
    out += part * size
    for at in f.range(0, size, lanes):
        out[at] = f.constant(0, out.dtype, lanes)
    for image, row, column, group in _pixels(
        f, dy, (part * share, f.min(part * share + share, lines))
    ):
        gradients = [span.load(dy.at(image, row, column)) for span in group]
        for cell, down, across in _window(f, slides, row, column):
            for span, gradient in zip(group, gradients, strict=True):
                sums = out + (cell * pitch + span.start)
                sums.store(f.fma(span.load(x.at(image, down, across)), gradient, sums.load(lanes)))


@kernel
def window_maxima(f: KernelBuilder, out: Images, x: Images, slides: Slides, padding: Any) -> None:
    """`padding` is the value of cells outside the image, if there are any."""
    for image, row, column, group in _pixels(f, out, _lines(f, out)):
        found = [f.variable(f.constant(-np.inf, x.start.dtype, span.lanes)) for span in group]
        seen = f.variable(0)
        for _, down, across in _window(f, slides, row, column):
            seen.value += 1
            for span, each in zip(group, found, strict=True):
                value = span.load(x.at(image, down, across))
                each.value = f.select(value.differs(value), value, f.max(value, each.value))
        if padding is not None:
            with f.when(seen.value < slides[0].window * slides[1].window):
                for each in found:
                    each.value = f.max(f.alike(each.value, padding)[1], each.value)
        for span, each in zip(group, found, strict=True):
            span.store(out.at(image, row, column), each.value)


@kernel
def window_maxima_grad(
    f: KernelBuilder, dx: Images, dy: Images, y: Images, x: Images, slides: Slides, tiled: bool
) -> None:
    """The first of equal maxima gets the gradient, or the last cell if there is a NaN.

    `tiled` windows cover each pixel just once.
    """
    lanes, channels = f.target.lanes(x.start.dtype), None
    if tiled:
        lines = _lines(f, dy)
    else:
        images, channels = claim(f, (dx.count, 1), (dx.channels, _VECTORS * lanes))
        lines = images[0] * dy.height, images[1] * dy.height
        whole = images[0] * dx.height, images[1] * dx.height
        for image, row, column, group in _pixels(f, dx, whole, channels):
            for span in group:
                span.store(dx.at(image, row, column), f.constant(0, x.start.dtype, lanes))
    last = slides[0].window * slides[1].window - 1
    for image, row, column, group in _pixels(f, dy, lines, channels):
        maxima = [span.load(y.at(image, row, column)) for span in group]
        rests = [f.variable(span.load(dy.at(image, row, column))) for span in group]
        for cell, down, across in _window(f, slides, row, column):
            source, target = x.at(image, down, across), dx.at(image, down, across)
            for span, maximum, rest in zip(group, maxima, rests, strict=True):
                wins = span.load(source).equals(maximum)
                wins = f.select(cell < last, wins, wins | maximum.differs(maximum))
                share = rest.value * f.select(wins, f.constant(1, maximum.dtype, lanes), 0)
                rest.value -= share
                span.store(target, share if tiled else span.load(target) + share)
