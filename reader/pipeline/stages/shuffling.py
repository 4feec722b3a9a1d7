"""shuffle: by choosing indices at the source if it has them, else through a buffer."""

import itertools
import math
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from feedline.reader.pipeline import positions
from feedline.reader.pipeline.frames import Columns, Frame, alike
from feedline.reader.pipeline.indexed.orders import Indices, Shuffled
from feedline.reader.pipeline.run import Items, Position, Randomness, Run
from feedline.reader.pipeline.sizes import ENDLESS
from feedline.reader.pipeline.stage import Stage

_DRAWS_PER_BLOCK = 1024
_EMPTY = -1
_LONGEST_STAY = 100  # in buffer sizes: the chance that an element stays longer is e ** -100


def shuffle(parent: Stage, buffer_size: int | float, randomness: Randomness) -> Stage:
    if buffer_size == ENDLESS == parent.size:
        raise ValueError("An endless pipeline cannot be shuffled whole. Give a buffer_size.")
    seed = f", seed={randomness.seed}" if randomness.seeded else ""
    label = f"shuffle({buffer_size}{seed}{'' if randomness.varies else ', once'})"
    if parent.share:
        label += f"[within {parent.share.shards} shards]"
    indexed = parent.size is not None and parent.reindex(
        Shuffled(label, parent.size, buffer_size, randomness)
    )
    return indexed or Shuffle(label, parent, buffer_size, randomness)


class Shuffle(Stage):
    """Its position is the input's before the oldest element in the buffer, and a count of outputs.

    Draws depend on an input's number alone, so reading again from there rebuilds the buffer.
    """

    follows_data = True

    def __init__(
        self, label: str, parent: Stage, buffer_size: int | float, randomness: Randomness
    ) -> None:
        super().__init__(label, parent, size=parent.size)
        self.randomness: Randomness = randomness
        self._slots, self.columnar = buffer_size, parent.columnar
        self.rereads += buffer_size * math.log(buffer_size + 1)  # the age of the oldest element

    def read(self, run: Run, start: Position) -> Items:
        if self.columnar and not run.tolerant:
            return chain.from_iterable(map(Frame.items, self.read_frames(run, start)))
        return self._read_rows(run, start)

    def _key(self, run: Run) -> list[int]:
        return [*run.seed(self.randomness), run.lap if self.randomness.varies else 0]

    def _read_rows(self, run: Run, start: Position) -> Items:
        key = self._key(run)
        delivered, first, before = start or (0, 0, None)
        slots = self._slots
        buffer: OrderedDict[int, tuple[Any, int, Position]] = OrderedDict()  # oldest first
        outputs = int(max(first - slots + 1, 0))
        draws = chain.from_iterable(map(np.ndarray.tolist, self._draws(key, max(outputs - 1, 0))))
        free = next(draws) if outputs else first
        for number, (element, after) in enumerate(run.in_order().open(self.parent, before), first):
            buffer[free], before = (element, number, before), after
            if number + 1 < slots:
                free = number + 1
                continue
            free, outputs = next(draws), outputs + 1
            chosen = buffer.pop(free, None)  # one that is missing was delivered before `start`
            if chosen and outputs > delivered:
                _, *oldest = next(iter(buffer.values()), (None, number + 1, after))
                yield chosen[0], (outputs, *oldest)
        _, *oldest = next(iter(buffer.values()), (None,))
        for slot in np.random.default_rng(key).permutation(sorted(buffer)).tolist():
            element, outputs = buffer.pop(slot)[0], outputs + 1
            if outputs > delivered:
                yield element, (outputs, *oldest)

    def read_frames(self, run: Run, start: Position) -> Iterator[Frame]:
        """`_read_rows`, a frame at a time. Each input takes the slot that was emptied last."""
        key, slots = self._key(run), self._slots
        delivered, number, before = start or (0, 0, None)
        buffer, inputs = _ColumnBuffer(slots), _InputPositions(number, before)
        outputs = int(max(number - slots + 1, 0))
        draws = self._draws(key, max(outputs - 1, 0))
        ahead = np.array([] if outputs else [min(slots, positions.LARGEST) - 1], np.int64)
        for frame in self.parent.frames(run.in_order(), before):
            inputs.add(frame)
            numbers = np.arange(number, number + frame.length)
            filling = int(min(max(slots - 1 - number, 0), frame.length))
            number += frame.length
            buffer.put(numbers[:filling], numbers, frame.columns, np.arange(filling))
            if count := frame.length - filling:
                while len(ahead) <= count:
                    ahead = np.append(ahead, next(draws))
                drawn, ahead = ahead[: count + 1], ahead[count:]
                columns, chosen = buffer.exchange(drawn, numbers, frame.columns, filling)
                later = np.append(np.where(chosen < 0, number, chosen)[1:], buffer.oldest(number))
                oldest = np.minimum.accumulate(later[::-1])[::-1]
                if outputs + count > delivered:
                    yield _outputs(columns, outputs, delivered, oldest, inputs.finder())
                outputs += count
                inputs.forget_before(int(oldest[-1]))
        left, first = np.random.default_rng(key).permutation(buffer.filled()), buffer.oldest(number)
        for at in range(max(delivered - outputs, 0), len(left), _DRAWS_PER_BLOCK):
            part = left[at : at + _DRAWS_PER_BLOCK]
            oldest = np.full(len(part), first)
            yield _outputs(buffer.take(part), outputs + at, delivered, oldest, inputs.finder())

    def check(self, position: Position) -> None:
        delivered, first, before = positions.fields(position, 3)
        positions.number(delivered, 1, self.size)
        positions.numbered(positions.number(first, most=delivered), before)
        positions.number(delivered, most=first + _LONGEST_STAY * self._slots)
        self.parent.validate(before)

    def _draws(self, key: list[int], start: int) -> Iterator[Indices]:
        """The slot of each output from `start` on, a block at a time."""
        first, offset = divmod(start, _DRAWS_PER_BLOCK)
        for block in itertools.count(first):
            rng = np.random.default_rng([*key, block + 1])
            yield rng.integers(int(self._slots), size=_DRAWS_PER_BLOCK)[offset:]
            offset = 0


def _outputs(
    columns: Columns, done: int, delivered: int, oldest: Indices, before: Callable[[int], Position]
) -> Frame:
    """The outputs after the first `done`, but for those that were delivered before a resume."""
    skipped = max(delivered - done, 0)
    firsts = oldest[skipped:].tolist()
    return Frame(
        {name: column[skipped:] for name, column in columns.items()},
        len(firsts),
        lambda row: (done + skipped + row + 1, firsts[row], before(firsts[row])),
    )


class _ColumnBuffer:
    """Slots for rows, and the input's number for each."""

    def __init__(self, slots: int | float) -> None:
        self._slots = slots
        self._numbers: Indices = np.empty(0, np.int64)
        self._columns: Columns = {}

    def put(self, slots: Indices, numbers: Indices, columns: Columns, rows: Indices) -> None:
        columns = self._fit(columns, int(slots.max(initial=-1)) + 1)
        self._numbers[slots] = numbers[rows]
        for name, column in columns.items():
            self._columns[name][slots] = column[rows]

    def take(self, slots: Indices) -> Columns:
        return {name: column.take(slots, 0) for name, column in self._columns.items()}

    def exchange(
        self, drawn: Indices, numbers: Indices, columns: Columns, first: int
    ) -> tuple[Columns, Indices]:
        """For each i, put row `first + i` in slot `drawn[i]`, then empty slot `drawn[i + 1]`."""
        columns = self._fit(columns, int(drawn.max()) + 1)
        order = drawn.astype(np.min_scalar_type(len(self._numbers))).argsort(kind="stable")
        again = drawn[order[1:]] == drawn[order[:-1]]
        takers, rows = order[1:][again] - 1, order[:-1][again] + first  # of rows put just now
        taken, chosen = self.take(drawn[1:]), self._numbers[drawn[1:]]
        chosen[takers] = numbers[rows]
        for name, column in columns.items():
            taken[name][takers] = column[rows]
        staying = order[np.append(~again, True)]
        staying = staying[staying < len(drawn) - 1]
        self.put(drawn[staying], numbers, columns, staying + first)
        self._numbers[drawn[-1]] = _EMPTY
        return taken, chosen

    def filled(self) -> Indices:
        return np.flatnonzero(self._numbers != _EMPTY)

    def oldest(self, otherwise: int) -> int:
        return int(self._numbers.view(np.uint64).min(initial=otherwise))  # where _EMPTY is largest

    def _fit(self, columns: Columns, slots: int) -> Columns:
        """Make room for that many slots, and return `columns` in the types that are stored."""
        stored = self._columns or {name: column[:0] for name, column in columns.items()}
        self._columns, columns = alike([stored, columns])
        if slots > len(self._numbers):
            more = int(min(2 * slots, self._slots)) - len(self._numbers)
            self._numbers = np.append(self._numbers, np.full(more, _EMPTY))
            for name, column in self._columns.items():
                added = np.empty((more, *column.shape[1:]), column.dtype)
                self._columns[name] = np.concatenate([column, added])
        return columns


class _InputPositions:
    """The input's position before any row that may still be in the buffer."""

    def __init__(self, number: int, before: Position) -> None:
        # For each frame, the number after its last row, its length, and its `after`.
        self._frames: list[tuple[int, int, Callable[[int], Position]]] = [
            (number, 1, lambda _: before)
        ]

    def add(self, frame: Frame) -> None:
        self._frames.append((self._frames[-1][0] + frame.length, frame.length, frame.after))

    def forget_before(self, number: int) -> None:
        self._frames = self._frames[bisect_left(self._frames, number, key=itemgetter(0)) :]

    def finder(self) -> Callable[[int], Position]:
        return lru_cache(1)(partial(self._find, self._frames))

    @staticmethod
    def _find(frames: list[Any], number: int) -> Position:
        end, length, after = frames[bisect_left(frames, number, key=itemgetter(0))]
        return after(length - 1 - (end - number))
