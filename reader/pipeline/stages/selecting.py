"""repeat, take and skip.

Each first tries to choose indices at the source. The classes here serve input that has none.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import partial

from feedline.reader.pipeline import positions
from feedline.reader.pipeline.frames import Frame
from feedline.reader.pipeline.indexed.orders import Repeated, Stride
from feedline.reader.pipeline.run import Items, Position, Run
from feedline.reader.pipeline.sizes import ENDLESS, Share
from feedline.reader.pipeline.stage import Stage, times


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


class Repeat(Stage):
    def __init__(self, label: str, parent: Stage, count: int | float) -> None:
        empty = count == 0 or parent.size == 0
        size = None if parent.size is None else parent.size * count
        super().__init__(label, parent, size=0 if empty else ENDLESS if count == ENDLESS else size)
        self._count, self.columnar = count, parent.columnar
        self.nested_passes = times(parent.nested_passes, count or 1)

    def read(self, run: Run, start: Position) -> Items:
        lap, position = start or (0, None)
        while lap < self._count:
            items = self._run_of(run, lap).open(self.parent, position)
            for element, position in items:
                yield element, (lap, position)
            if position is None and self._count == ENDLESS:  # an empty input ends it at once
                return
            lap, position = lap + 1, None

    def read_frames(self, run: Run, start: Position) -> Iterator[Frame]:
        lap, position = start or (0, None)
        while lap < self._count:
            frame = None
            for frame in self.parent.frames(self._run_of(run, lap), position):
                yield frame._replace(after=partial(_in_lap, lap, frame.after))
            if frame is None and position is None and self._count == ENDLESS:
                return
            lap, position = lap + 1, None

    def check(self, position: Position) -> None:
        lap, before = positions.fields(position, 2)
        positions.number(lap, most=self._count - 1)
        self.parent.check(before)

    def identify(self, run: Run, position: Position) -> str | None:
        return self.parent.identify(self._run_of(run, position[0]), position[1])

    def _run_of(self, run: Run, lap: int) -> Run:
        return run.repetition(lap).after(self.parent.nested_passes, lap)


def _in_lap(lap: int, after: Callable[[int], Position], row: int) -> Position:
    return lap, after(row)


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
