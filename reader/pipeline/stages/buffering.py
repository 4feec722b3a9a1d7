"""prefetch and cache: stages that change when elements are made, and not what they are."""

import os
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from feedline.reader.formats import cache_file
from feedline.reader.pipeline import positions
from feedline.reader.pipeline.elements import copy_arrays
from feedline.reader.pipeline.frames import Frame
from feedline.reader.pipeline.parallel.read_ahead import ReadAhead
from feedline.reader.pipeline.run import Failed, Items, Position, Run
from feedline.reader.pipeline.stage import OneForOne, Stage


class Prefetch(OneForOne):
    def __init__(
        self, parent: Stage, capacity: int, budget: int | None, timeout: float | None
    ) -> None:
        super().__init__("", parent, size=parent.size)
        self.title = "prefetch"
        self._capacity, self._budget, self._timeout = capacity, budget, timeout
        self.columnar = parent.columnar

    @property
    def reads_ahead(self) -> bool:
        return True

    def read(self, run: Run, start: Position) -> Items:
        return self._ahead(run, lambda: run.open(self.parent, start), self._capacity)

    def read_frames(self, run: Run, start: Position) -> Iterator[Frame]:
        # A capacity is in rows, and a frame has many.
        return self._ahead(run, lambda: self.parent.frames(run, start), min(self._capacity, 2))

    def _ahead(
        self, run: Run, open_items: Callable[[], Iterator[Any]], capacity: int
    ) -> Iterator[Any]:
        parent, gauges = self.parent, run.gauges_of(self)
        name = " > ".join(stage.title for stage in parent.walk())
        items = ReadAhead(open_items, name, capacity, self._budget, self._timeout)
        channel = items.channel
        try:
            for item in items:
                yield item
                gauges.fill += len(channel) / channel.capacity
                gauges.takes += 1
        finally:
            items.cancel()


class Cache(Stage):
    """Keeps the first whole pass, with the input's positions so that an empty cache can resume."""

    def __init__(self, parent: Stage) -> None:
        super().__init__("cache", parent, size=parent.size)
        self._kept: list[tuple[Any, Position]] | None = None

    def read(self, run: Run, start: Position) -> Items:
        count, before = start or (0, None)
        for element, position in self._items(run.first_pass(), count, before):
            count += self.weight
            yield run.fail(element.error) if type(element) is Failed else element, (count, position)

    def check(self, position: Position) -> None:
        count, before = positions.fields(position, 2)
        positions.number(count, 1, self.size and (self.size + 1) * self.weight - 1)
        self.parent.check(before)

    def _items(self, run: Run, count: int, before: Position) -> Items:
        if self._is_filled():
            return self._replay(count // self.weight)
        items = run.open(self.parent, before)
        return items if count else self._fill(items)

    def _is_filled(self) -> bool:
        return self._kept is not None

    def _replay(self, first: int) -> Items:
        for element, position in islice(self._kept or (), first, None):
            yield copy_arrays(element), position

    def _fill(self, items: Items) -> Items:
        kept = []
        for element, position in items:
            kept.append((copy_arrays(element), position))
            yield element, position
        self._kept = kept


class FileCache(Cache):
    def __init__(self, parent: Stage, filename: str | os.PathLike[str]) -> None:
        super().__init__(parent)
        self._path = Path(filename).absolute()
        share = parent.share and "Share(number={}, shards={}, even={})".format(*parent.share)
        self._recipe = f"{parent.signature()} {share}"
        if not self._path.parent.is_dir() or self._path.is_dir():
            raise ValueError(f"cache() needs a file name in a folder that exists, not {filename}.")

    def _is_filled(self) -> bool:
        return self._path.exists()

    def _replay(self, first: int) -> Items:
        return islice(cache_file.read(self._path, self._recipe), first, None)

    def _fill(self, items: Items) -> Items:
        return cache_file.write(self._path, self._recipe, items)
