"""Moves patches between images and scratch memory, transforming them on the way.

Scratch memory starts with a pixel of zeros and one half-transformed patch. Planes follow.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from feedline.executor.native.kernels.grid import Span, ceil, spans, unravel
from feedline.executor.native.kernels.images import Images
from feedline.executor.native.kernels.winograd.transforms import Line
from feedline.executor.native.launch import KernelBuilder
from feedline.executor.native.llvm.values import FLOAT32, Pointer, Value
from feedline.executor.tape.sizes import Int

OUTPUTS = 4  # along a side of a patch
MAX_CHANNELS = 1024
STAGGER = 16  # elements between planes, which would otherwise all fall in one set of a cache

Reader = Callable[[Int], Callable[[Span], Line]]  # for a row of a patch, what loads it
Columns = Iterator[tuple[Int, Span, Line]]  # a loop over a patch's columns and channels


def side_for(window: int) -> int:
    return OUTPUTS + window - 1


def patch_count(y: Images) -> Int:
    return y.count * ceil(y.height, OUTPUTS) * ceil(y.width, OUTPUTS)


class Channels(NamedTuple):
    """A range of `whole` channels, for which scratch memory has `pitch` places at each point."""

    start: Int
    stop: Int
    whole: int
    pitch: int

    def spans(self, f: KernelBuilder, vectors: int) -> Iterator[list[Span]]:
        return spans(f, self.start, self.stop, self.whole, f.target.lanes(), vectors)


class Patch(NamedTuple):
    image: Int
    top: Int
    left: Int

    @classmethod
    def number(cls, index: Int, y: Images) -> "Patch":
        sizes = y.count, ceil(y.height, OUTPUTS), ceil(y.width, OUTPUTS)
        image, row, column = unravel(index, sizes)
        return cls(image, row * OUTPUTS, column * OUTPUTS)

    def shifted(self, padding: tuple[Int, Int]) -> "Patch":
        return Patch(self.image, self.top - padding[0], self.left - padding[1])

    def pixels(
        self, f: KernelBuilder, x: Images, row: Int, columns: Sequence[Int], first: Int = 0
    ) -> list[Pointer]:
        """Outside the image they are the zeros, which stand for the channels from `first` on."""
        zeros = f.scratch.view(FLOAT32) + -first
        row, left = f.alike(self.top + row, self.left)
        inside, start = _is_within(row, x.height), x.at(self.image, row, left)
        return [
            f.select(inside & _is_within(left + at, x.width), start + at * x.channels, zeros)
            for at in columns
        ]

    def reader(self, f: KernelBuilder, x: Images, side: int, first: Int = 0) -> Reader:
        def read(row: Int) -> Callable[[Span], Line]:
            pixels = self.pixels(f, x, row, range(side), first)
            return lambda span: [span.load(pixel) for pixel in pixels]

        return read


class Planes(NamedTuple):
    """For each of `side` by `side` points, a matrix whose columns are channels."""

    start: Pointer
    distance: int
    side: int
    channels: Channels

    def at(self, point: Int, row: Int = 0) -> Pointer:
        place: Pointer = self.start + (point * self.distance + row * self.channels.pitch)
        return place

    def write(self, row: Int, patch: Columns) -> None:
        for column, span, line in patch:
            start = self.at(column, row) + (span.start - self.channels.start)
            for number, value in enumerate(line):
                start[number * self.side * self.distance] = value

    def reader(self, row: Int) -> Reader:
        def load(number: Int, span: Span) -> Line:
            start = self.at(number * self.side, row) + (span.start - self.channels.start)
            return [(start + at * self.distance).load(span.lanes) for at in range(self.side)]

        return lambda number: lambda span: load(number, span)


def first_plane(f: KernelBuilder, side: int, pitch: int) -> Pointer:
    """Writes the zeros, and says where the planes may start."""
    scratch, lanes = f.scratch.view(FLOAT32), f.target.lanes()
    for at in f.range(0, pitch, lanes):
        scratch[at] = f.constant(0, FLOAT32, lanes)
    return scratch + (MAX_CHANNELS + side * side * pitch)


def both_ways(
    f: KernelBuilder,
    read: Reader,
    change: Callable[[Line], Line],
    rows: int,
    columns: Int,
    channels: Channels,
) -> Columns:
    """Apply `change` to each of a patch's rows, and then to so many of the resulting columns."""
    lanes, pitch = f.target.lanes(), channels.pitch
    halfway = f.scratch.view(FLOAT32) + (MAX_CHANNELS - channels.start)

    def vectors() -> Iterator[Span]:
        return (span for pair in channels.spans(f, 2) for span in pair)

    for row in f.range(rows):
        load = read(row)
        for span in vectors():
            start = halfway + (row * pitch + span.start)
            for place, value in enumerate(change(load(span))):
                start[place * rows * pitch] = value
    for column in f.range(columns):
        for span in vectors():
            start = halfway + (column * rows * pitch + span.start)
            yield column, span, change([(start + i * pitch).load(lanes) for i in range(rows)])


class FiniteCheck:
    """Notices whether any point that went into some lines of results was not finite."""

    def __init__(self, f: KernelBuilder) -> None:
        self._f, self._total = f, f.variable(f.constant(0, FLOAT32, f.target.lanes()))

    def add(self, line: Line) -> None:
        self._total.value += line[0] + line[-1]  # between them, these depend on every point

    def failed(self) -> Value:
        found: Value = self._f.across(self._total.value * 0, lambda a, b: a + b).differs(0)
        return found


def _is_within(place: Value, size: Int) -> Value:
    """As unsigned numbers, negative ones are too large."""
    below: Value = place.view("uint64") < (size.view("uint64") if isinstance(size, Value) else size)
    return below
