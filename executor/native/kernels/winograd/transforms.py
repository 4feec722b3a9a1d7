"""The changes of basis, for the points 0, +a, -a, +b, -b and infinity."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from feedline.executor.native.kernels.grid import Span, ceil, spans, unravel
from feedline.executor.native.kernels.images import Images
from feedline.executor.native.launch import KernelBuilder
from feedline.executor.native.llvm.values import Pointer, Value
from feedline.executor.tape.sizes import Int

SIDE, POINTS = 6, 36
MAX_CHANNELS = 1024
STAGGER = 16  # elements between planes, which would otherwise all fall in one set of a cache
_A, _B = 0.625, 1.5  # exact in binary, and with about a third of the rounding error of 1 and 2
_NORMS = [
    (_A * _B) ** 2,
    *[2 * _A**2 * (_A**2 - _B**2)] * 2,
    *[2 * _B**2 * (_B**2 - _A**2)] * 2,
    1.0,
]

Line = list[Value]
Reader = Callable[[Int], Callable[[Span], Line]]  # for a row of a patch, what loads it


def of_input(f: KernelBuilder, d: Line) -> Line:
    def end(low: Value, middle: Value, high: Value) -> Value:
        return f.fma(low, (_A * _B) ** 2, f.fma(middle, -(_A**2 + _B**2), high))

    inner = []
    for point, other in ((_A, _B), (_B, _A)):
        even, odd = f.fma(d[2], -(other**2), d[4]), f.fma(d[1], -(other**2), d[3])
        inner += [f.fma(odd, point, even), f.fma(-odd, point, even)]
    return [end(*d[0::2]), *inner, end(*d[1::2])]


def evaluated(f: KernelBuilder, terms: Line) -> Line:
    """The polynomial with these coefficients, at each point."""

    def horner(coefficients: Line, x: float) -> Value:
        first, *rest = coefficients
        return f.fma(horner(rest, x), x, first) if rest else first

    inner = []
    for point in (_A, _B):
        even, odd = horner(terms[0::2], point**2), horner(terms[1::2], point**2)
        inner += [f.fma(odd, point, even), f.fma(-odd, point, even)]
    return [terms[0], *inner, terms[-1]]


def combined(f: KernelBuilder, m: Line, count: int) -> Line:
    """The transpose of `evaluated`, for `count` coefficients."""
    pairs = (m[1] + m[2], m[3] + m[4]), (m[1] - m[2], m[3] - m[4])
    terms = [m[0] + pairs[0][0] + pairs[0][1]]
    for power in range(1, count):
        at_a, at_b = pairs[power % 2]
        rest = f.fma(at_b, _B**power, m[5]) if power == count - 1 else at_b * _B**power
        terms.append(f.fma(at_a, _A**power, rest))
    return terms


def normalised(line: Line) -> Line:
    return [value * (1 / norm) for value, norm in zip(line, _NORMS, strict=True)]


class Channels(NamedTuple):
    """A range of `whole` channels, of which scratch memory has room for `pitch` at each point."""

    start: Int
    stop: Int
    whole: int
    pitch: int


def both_ways(
    f: KernelBuilder,
    read: Reader,
    change: Callable[[Line], Line],
    sides: tuple[int, Int],
    channels: Channels,
) -> Iterator[tuple[Int, Span, Line]]:
    """Apply `change` to a patch's rows and then to its columns. A loop over those and the channels.

    `sides` is how many rows there are, and how many of the result's columns are wanted.
    """
    lanes, pitch = f.target.lanes(), channels.pitch
    halfway = f.scratch.view("float32") + (MAX_CHANNELS - channels.start)

    def vectors() -> Iterator[Span]:
        return (span for pair in spans(f, *channels[:3], lanes, 2) for span in pair)

    for row in f.range(sides[0]):
        load = read(row)
        for span in vectors():
            start = halfway + (row * pitch + span.start)
            for place, value in enumerate(change(load(span))):
                start[place * SIDE * pitch] = value
    for column in f.range(sides[1]):
        for span in vectors():
            start = halfway + (column * SIDE * pitch + span.start)
            yield column, span, change([(start + i * pitch).load(lanes) for i in range(sides[0])])


def spare_scratch(f: KernelBuilder, pitch: int) -> Pointer:
    """What follows a pixel of zeros, which this writes, and the room that `both_ways` needs."""
    scratch, lanes = f.scratch.view("float32"), f.target.lanes()
    for at in f.range(0, pitch, lanes):
        scratch[at] = f.constant(0, scratch.dtype, lanes)
    return scratch + (MAX_CHANNELS + POINTS * pitch)


class Patch(NamedTuple):
    image: Int
    top: Int
    left: Int

    @classmethod
    def number(cls, index: Int, y: Images, side: int) -> "Patch":
        image, row, column = unravel(index, (y.count, ceil(y.height, side), ceil(y.width, side)))
        return cls(image, row * side, column * side)

    def pixels(
        self, f: KernelBuilder, x: Images, row: Int, columns: Sequence[Int], first: Int = 0
    ) -> list[Pointer]:
        """Outside the image they are the zeros, which stand for the channels from `first` on."""
        zeros = f.scratch.view("float32") + -first
        row, left = f.alike(self.top + row, self.left)
        inside, start = _is_below(row, x.height), x.at(self.image, row, left)
        return [
            f.select(inside & _is_below(left + at, x.width), start + at * x.channels, zeros)
            for at in columns
        ]

    def reader(self, f: KernelBuilder, x: Images, side: int, first: Int = 0) -> Reader:
        def read(row: Int) -> Callable[[Span], Line]:
            pixels = self.pixels(f, x, row, range(side), first)
            return lambda span: [span.load(pixel) for pixel in pixels]

        return read

    def shifted(self, padding: tuple[Int, Int]) -> "Patch":
        return Patch(self.image, self.top - padding[0], self.left - padding[1])


def patches(y: Images, side: int) -> Int:
    return y.count * ceil(y.height, side) * ceil(y.width, side)


def _is_below(place: Value, size: Int) -> Value:
    """As unsigned numbers, so that negative ones are not."""
    limit = size.view("uint64") if isinstance(size, Value) else size
    below: Value = place.view("uint64") < limit
    return below


def scatter(
    planes: Pointer, plane: int, results: Iterator[tuple[Int, Span, Line]], channels: Channels
) -> None:
    """Put each point of a transformed patch in a plane of its own."""
    for column, span, line in results:
        start = planes + (column * plane + span.start - channels.start)
        for row, value in enumerate(line):
            start[row * SIDE * plane] = value


def gathered(planes: Pointer, plane: int, channels: Channels) -> Reader:
    def load(row: Int, span: Span) -> Line:
        start = planes + (row * SIDE * plane + span.start - channels.start)
        return [(start + column * plane).load(span.lanes) for column in range(SIDE)]

    return lambda row: lambda span: load(row, span)


def is_spoilt(f: KernelBuilder, total: Value) -> Value:
    """Whether a vector has a lane that is not finite."""
    spoilt: Value = f.across(total * 0, lambda a, b: a + b).differs(0)
    return spoilt
