"""Batches of images with their channels innermost, which is how these kernels keep them."""

from collections.abc import Generator
from typing import Any, NamedTuple

from feedline.executor.native.kernels.grid import is_, steps
from feedline.executor.native.launch import Out
from feedline.executor.tape.ir import Instruction, Map, View
from feedline.executor.tape.sizes import Int, maximum, same
from feedline.executor.tape.windows import CHANNELS_LAST
from feedline.program.ops.image.windows import Slide

# Yields the instructions that make a view, and returns the view.
Making = Generator[Instruction, None, View]


class Images(NamedTuple):
    """A dense batch as a kernel's argument."""

    start: Any
    count: Int
    height: Int
    width: Int
    channels: Int

    @classmethod
    def of(cls, view: View, written: bool = False) -> "Images":
        count, channels, height, width = view.shape
        return cls(Out(view) if written else view, count, height, width, channels)

    def offset(self, image: Int, row: Int, column: Int) -> Int:
        return ((image * self.height + row) * self.width + column) * self.channels

    def at(self, image: Int, row: Int, column: Int) -> Any:
        return self.start + self.offset(image, row, column)


def dense(x: View) -> Making:
    if x.is_dense(CHANNELS_LAST):
        return x
    copy = View.new(x.shape, x.dtype, CHANNELS_LAST)
    yield Map("copy", copy, (x,))
    return copy


def is_inside(slide: Slide) -> bool:
    """Whether no window leaves the image. With run-time sides, a guard keeps it so."""
    spare = slide.size - slide.span
    return is_(slide.before, 0) and bool(spare >= 0)


def blank(like: View, rows: Slide, columns: Slide) -> Making:
    """Zeros as large as `like` is with its padding."""
    sides = (maximum(slide.span, slide.before + slide.size) for slide in (rows, columns))
    images = View.new((*like.shape[:2], *sides), like.dtype, CHANNELS_LAST)
    yield zeros(images)
    return images


def zeros(view: View) -> Instruction:
    return Map("copy", view, (view.dtype.type(0),))


def interior(images: View, rows: Slide, columns: Slide) -> View:
    for axis, slide in ((2, rows), (3, columns)):
        images = images.part(axis, slide.before, slide.before + slide.size)
    return images


def padded(x: View, rows: Slide, columns: Slide) -> Making:
    if is_inside(rows) and is_inside(columns):
        return x if same(steps(x)[1], 1) else (yield from dense(x))
    images = yield from blank(x, rows, columns)
    yield Map("copy", interior(images, rows, columns), (x,))
    return images
