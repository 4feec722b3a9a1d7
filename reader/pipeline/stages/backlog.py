"""Input that a stage has read and not yet passed on, and how to read just that again."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from feedline.reader.pipeline import positions
from feedline.reader.pipeline.run import Failed, Position, Run
from feedline.reader.pipeline.stage import Stage

Tag = tuple[int, int]  # the first number of an element's stretch, and its place in that

_SPAN = 16  # elements that share one position; a resume may read that many for each one held


class Backlog:
    """Numbers the input, and holds each element until it is released. Bad ones are never held.

    Its position is how far the input has been read, and the stretches of it that have held
    elements: each one's first number, the position before that, and a bit for each element.
    """

    def __init__(self, parent: Stage, run: Run, start: Position) -> None:
        read, stretches = start or ((0, None), ())
        self._count: int = read[0]
        self.after: Position = read[1]
        self._parent, self._run = parent, run.in_order()
        self._stretches = {first: (first, before, held) for first, before, held in stretches}

    def __iter__(self) -> Iterator[tuple[Tag, Any]]:
        """Each element with its tag: those that were held at the start, and then new ones."""
        stretches = self._stretches
        first = max(stretches, default=-1)
        cursor = _Cursor(self._parent, self._run)
        for each, before, held in list(stretches.values()):
            cursor.move_to(each, before)
            for bit in range(held.bit_length()):
                element = cursor.take()
                if held >> bit & 1:
                    yield (each, bit), element
        cursor.move_to(self._count, self.after)
        for element, after in cursor.items:
            number = self._count
            if type(element) is not Failed:
                if number - first >= _SPAN or first not in stretches:
                    first, before, held = number, self.after, 0
                else:
                    _, before, held = stretches[first]
                stretches[first] = first, before, held | 1 << number - first
            self._count, self.after = number + 1, after
            yield (first, number - first), element

    def release(self, tags: Iterable[Tag]) -> None:
        stretches = self._stretches
        for first, bit in tags:
            _, before, held = stretches[first]
            if held := held ^ 1 << bit:
                stretches[first] = first, before, held
            else:
                del stretches[first]

    def position(self) -> Position:
        return (self._count, self.after), tuple(self._stretches.values())

    @staticmethod
    def check(parent: Stage, position: Position) -> None:
        read, stretches = positions.fields(position, 2)
        end = 0
        for stretch in positions.fields(stretches):
            first, before, held = positions.fields(stretch, 3)
            end = positions.number(first, end)
            end += positions.number(held, 1, (1 << _SPAN) - 1).bit_length()
            positions.numbered(first, before)
            parent.validate(before)
        count, after = positions.fields(read, 2)
        positions.numbered(positions.number(count, end, parent.size), after)
        parent.validate(after)


class _Cursor:
    """Moves forwards by reading on, or by opening the input again where that costs less."""

    def __init__(self, stage: Stage, run: Run) -> None:
        self._stage, self._run = stage, run
        self._number: int | None = None
        self.items: Iterator[tuple[Any, Position]] = iter(())

    def move_to(self, number: int, before: Position) -> None:
        if self._number is not None and number - self._number <= _SPAN + self._stage.rereads:
            for _ in range(number - self._number):
                self.take()
        else:
            self.items = iter(())  # first, so that a generator can be taken up where it stopped
            self.items, self._number = self._run.open(self._stage, before), number

    def take(self) -> Any:
        for element, _ in islice(self.items, 1):
            self._number = (self._number or 0) + 1
            return element
        raise ValueError(
            f"This state holds an element beyond the end of {self._stage.title}. To be resumed, "
            "the input must give the same elements every time."
        )
