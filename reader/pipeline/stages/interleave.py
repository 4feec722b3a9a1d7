"""interleave, and flat_map as its case of one inner pipeline."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from feedline.reader.pipeline import positions
from feedline.reader.pipeline.parallel.interleaving import (
    INNER_POLL_SECONDS,
    OpenInner,
    in_parallel,
)
from feedline.reader.pipeline.parallel.pools import Workers
from feedline.reader.pipeline.parallel.read_ahead import ReadAhead
from feedline.reader.pipeline.run import Failed, Items, Position, Randomness, Run
from feedline.reader.pipeline.sizes import Share
from feedline.reader.pipeline.stage import Stage
from feedline.reader.pipeline.stages.mapping import UserFunction


@dataclass
class _Inner:
    number: int  # of the input element that it was made from
    before: Position  # the input's, before that element
    items: Items

    def ready(self, idle: bool) -> bool:
        """Whether it has something now. If no inner pipeline has, wait a moment."""
        patience = INNER_POLL_SECONDS if idle else 0
        return not isinstance(self.items, ReadAhead) or self.items.ready(patience)


class Interleave(Stage):
    """Its position names the open inner pipelines by number. A resume makes them again."""

    follows_data = varies_length = True

    def __init__(
        self,
        parent: Stage,
        function: UserFunction,
        cycle_length: int,
        block_length: int,
        workers: Workers,
        ordered: bool,
    ) -> None:
        super().__init__(f"interleave({cycle_length}, {block_length})", parent)
        self.title, self.remedy = function.title, workers.remedy
        self.randomness: Randomness = Randomness(None)
        self._function, self._workers, self._ordered = function, workers, ordered
        self._cycle_length, self._block_length = cycle_length, block_length

    @property
    def reads_ahead(self) -> bool:
        return bool(self._workers.count)

    def read(self, run: Run, start: Position) -> Items:
        start = start or (0, None, 0, 0, 0, [None] * self._cycle_length)
        inner_run = run.inner(self.randomness)
        open_inner: OpenInner = partial(
            _read_inner, self._function, inner_run, self.share or Share()
        )
        if not self._workers.count:
            yield from _Cycle(self._inners(run, start, open_inner), start).read(self._block_length)
            return
        with ExitStack() as cleanup:
            open_inner = cleanup.enter_context(
                in_parallel(open_inner, self._workers, self._cycle_length, self.title)
            )
            upcoming = partial(self._inners, run, start, open_inner)
            inners = ReadAhead(upcoming, self.parent.title, self._workers.count)
            cleanup.callback(inners.cancel)
            yield from _Cycle(inners, start).read(self._block_length, self._ordered or run.ordered)

    def _inners(self, run: Run, start: Position, open_inner: OpenInner) -> Iterator[_Inner]:
        """The inner pipelines that were open at `start`, oldest first, and then new ones."""
        first, before, begun, _, _, marks = start
        resumed = dict(filter(None, marks))
        for number, (element, after) in enumerate(run.in_order().open(self.parent, before), first):
            if number >= begun or number in resumed:
                yield _Inner(number, before, open_inner(number, element, resumed.get(number)))
            before = after

    def check(self, position: Position) -> None:
        """An inner pipeline checks its own position, once it has been made."""
        first, before, begun, turn, taken, marks = positions.fields(position, 6)
        positions.numbered(first, before)
        positions.number(begun, first + 1, self.parent.size)
        positions.number(turn, most=self._cycle_length - 1)
        positions.number(taken, most=self._block_length - 1)
        marks = [mark for mark in positions.fields(marks, self._cycle_length) if mark is not None]
        numbers = [
            positions.number(positions.fields(mark, 2)[0], first, begun - 1) for mark in marks
        ]
        distinct = first in numbers and len(set(numbers)) == len(numbers)
        positions.expect(distinct, f"distinct inputs, starting with {first}", numbers)
        self.parent.validate(before)

    def release(self) -> None:
        self._workers.release()


class _Cycle:
    """Slots take turns. A pipeline is found empty only by a read past its end, in its turn."""

    def __init__(self, upcoming: Iterator[_Inner], start: Position) -> None:
        self._upcoming: Iterator[_Inner] | None = upcoming
        _, _, self._begun, self._turn, self._taken, marks = start
        self._marks = list(marks)  # for each slot, its pipeline's number and position, or None
        resumed = islice(upcoming, sum(map(bool, marks)))
        self._inners = {inner.number: inner for inner in resumed}  # oldest first
        wanted = sorted(mark[0] for mark in marks if mark)
        positions.expect(wanted == list(self._inners), "inputs that the pipeline has", wanted)

    def read(self, block_length: int, ordered: bool = True) -> Items:
        marks, inners = self._marks, self._inners
        passed = 0  # slots in a row that had nothing ready
        try:
            while self._upcoming is not None or inners:
                mark = marks[self._turn] or self._refill()
                if mark and (ordered or inners[mark[0]].ready(idle=passed >= len(marks))):
                    item, passed = self._take(mark[0]), 0
                else:
                    item, passed = None, passed + 1
                self._taken += 1
                if item is None or self._taken == block_length:
                    self._turn, self._taken = (self._turn + 1) % len(marks), 0
                if item is not None:
                    yield item[0], self._position()
        finally:  # a traceback would keep them reading
            inners.clear()
            self._upcoming = None

    def _refill(self) -> tuple[int, Position] | None:
        inner = None if self._upcoming is None else next(self._upcoming, None)
        if inner is None:
            self._upcoming = None
            return None
        self._inners[inner.number], self._begun = inner, inner.number + 1
        mark = self._marks[self._turn] = inner.number, None
        return mark

    def _take(self, number: int) -> tuple[Any, Position] | None:
        item = next(self._inners[number].items, None)
        self._marks[self._turn] = item and (number, item[1])
        if item is None:
            del self._inners[number]
        return item

    def _position(self) -> Position:
        oldest = next(iter(self._inners.values()))
        marks = tuple(self._marks)
        return oldest.number, oldest.before, self._begun, self._turn, self._taken, marks


def _read_inner(
    function: UserFunction, run: Run, share: Share, number: int, element: Any, start: Position
) -> Items:
    made = function.attempt(element)
    if type(made) is Failed:
        if start is None:
            yield run.fail(made.error), 1
        return
    stage = getattr(made, "_stage", None)
    if not isinstance(stage, Stage):
        raise TypeError(
            f"The function in {function.title} must return a Pipeline, not {type(made).__name__}. "
            "Wrap its result in Pipeline.from_tensor_slices(), or use map()."
        )
    run = replace(run, memo={}).repetition(number * share.shards + share.number)
    stage.validate(start)
    yield from stage.read(run, start)
