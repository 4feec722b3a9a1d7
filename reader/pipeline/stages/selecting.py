"""shuffle, repeat, take and skip.

Each first tries to choose indices at the source. The classes here serve input that has none.
"""

import itertools
import math
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline.reader.pipeline import positions
from feedline.reader.pipeline.indexed.orders import Repeated, Shuffled, Stride
from feedline.reader.pipeline.run import Items, Position, Randomness, Run
from feedline.reader.pipeline.sizes import ENDLESS, Share
from feedline.reader.pipeline.stage import Stage

_DRAWS_PER_BLOCK = 1024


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


def repeat(parent: Stage, count: int | float) -> Stage:
    label = "repeat()" if count == ENDLESS else f"repeat({count})"
    # A shard's length depends on the number of shards, so its laps are counted apart.
    if isinstance(parent.size, int) and not parent.share:
        return parent.reindex(Repeated(label, parent.size, count)) or Repeat(label, parent, count)
    return Repeat(label, parent, count)


def take(parent: Stage, count: int) -> Stage:
    stage = Take(parent, count)
    return strided(parent, stage) or stage


def skip(parent: Stage, count: int) -> Stage:
    stage = Skip(parent, count)
    return strided(parent, stage, start=count) or stage


def strided(
    parent: Stage, like: Stage, start: int = 0, step: int = 1, share: Share | None = None
) -> Stage | None:
    """The indexed equal of the stage `like`, if there is one."""
    if parent.size is None or like.size is None:
        return None
    order = Stride(like.label, like.size, parent.size, start, step)
    order.share = share
    return parent.reindex(order)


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
        self._slots = buffer_size
        self.rereads += buffer_size * math.log(buffer_size + 1)  # the age of the oldest element

    def read(self, run: Run, start: Position) -> Items:
        key = [*run.seed(self.randomness), run.lap if self.randomness.varies else 0]
        delivered, first, before = start or (0, 0, None)
        slots = self._slots
        buffer: OrderedDict[int, tuple[Any, int, Position]] = OrderedDict()  # oldest first
        outputs = int(max(first - slots + 1, 0))
        draws = self._draws(key, max(outputs - 1, 0))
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

    def check(self, position: Position) -> None:
        delivered, first, before = positions.fields(position, 3)
        positions.number(delivered, 1, self.size)
        positions.numbered(positions.number(first, most=delivered), before)
        self.parent.validate(before)

    def _draws(self, key: list[int], start: int) -> Iterator[int]:
        first, offset = divmod(start, _DRAWS_PER_BLOCK)
        for block in itertools.count(first):
            rng = np.random.default_rng([*key, block + 1])
            yield from rng.integers(int(self._slots), size=_DRAWS_PER_BLOCK)[offset:].tolist()
            offset = 0


class Repeat(Stage):
    def __init__(self, label: str, parent: Stage, count: int | float) -> None:
        empty = count == 0 or parent.size == 0
        size = None if parent.size is None else parent.size * count
        super().__init__(label, parent, size=0 if empty else ENDLESS if count == ENDLESS else size)
        self._count = count

    def read(self, run: Run, start: Position) -> Items:
        lap, position = start or (0, None)
        while lap < self._count:
            items = run.repeated(lap, self._count).open(self.parent, position)
            for element, position in items:
                yield element, (lap, position)
            if position is None and self._count == ENDLESS:  # an empty input ends it at once
                return
            lap, position = lap + 1, None

    def check(self, position: Position) -> None:
        lap, before = positions.fields(position, 2)
        positions.number(lap, most=self._count - 1)
        self.parent.check(before)

    def identify(self, run: Run, position: Position) -> str | None:
        return self.parent.identify(run.repeated(position[0], self._count), position[1])


class Take(Stage):
    def __init__(self, parent: Stage, count: int) -> None:
        self._limit = count * parent.weight
        size = None if parent.size is None else min(count, parent.size)
        super().__init__(f"take({self._limit})", parent, size=size if count else 0)

    def read(self, run: Run, start: Position) -> Items:
        taken, before = start or (0, None)
        if taken >= self._limit:
            return
        for element, position in run.open(self.parent, before):
            taken += self.weight
            yield element, (taken, position)
            if taken >= self._limit:
                return

    def check(self, position: Position) -> None:
        taken, before = positions.fields(position, 2)
        positions.number(taken, 1, self._limit)
        self.parent.check(before)

    def identify(self, run: Run, position: Position) -> str | None:
        return self.parent.identify(run, position[1])


class Skip(Stage):
    def __init__(self, parent: Stage, count: int) -> None:
        size = None if parent.size is None else max(parent.size - count, 0)
        super().__init__(f"skip({count * parent.weight})", parent, size=size)
        self._count = count

    def read(self, run: Run, start: Position) -> Items:
        unwanted = self._count if start is None else 0
        return itertools.islice(run.in_order().open(self.parent, start), unwanted, None)

    def identify(self, run: Run, position: Position) -> str | None:
        return self.parent.identify(run, position)
