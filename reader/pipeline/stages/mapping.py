"""map and filter: the stages that call the user's function on each element."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from feedline.reader.pipeline import arguments, positions
from feedline.reader.pipeline.elements import annotated
from feedline.reader.pipeline.indexed.tables import Table
from feedline.reader.pipeline.parallel.calls import ParallelCalls
from feedline.reader.pipeline.parallel.pools import Workers
from feedline.reader.pipeline.parallel.read_ahead import ReadAhead
from feedline.reader.pipeline.reuse import Detached
from feedline.reader.pipeline.run import Failed, Items, Position, Run
from feedline.reader.pipeline.stage import OneForOne, Stage


@dataclass(frozen=True)
class UserFunction:
    """All that a worker process is sent. It gets neither the stage nor the data behind it."""

    function: Callable[..., Any]
    title: str

    @classmethod
    def of(cls, function: Callable[..., Any], method: str) -> Self:
        return cls(function, f"{method}({arguments.function_name(function, method)})")

    def attempt(self, element: Any) -> Any:
        if type(element) is Failed:
            return element
        try:
            return self.function(*element) if type(element) is tuple else self.function(element)
        except Exception as error:
            return Failed(annotated(error, self.title, element))


class RandomFunction(UserFunction):
    """Takes (seed, element) pairs."""

    def attempt(self, element: Any) -> Any:
        if type(element) is Failed:
            return element
        seed, element = element
        try:
            return self.function(element, np.random.default_rng(seed))
        except Exception as error:
            return Failed(annotated(error, self.title, element))


def traced(failed: Failed, stage: Stage, run: Run, position: Position) -> Failed:
    """Say which sample of `stage` failed, and raise its error unless it is to be skipped."""
    origin = stage.identify(run, position)
    note = f"That came from {origin}."
    if origin and note not in getattr(failed.error, "__notes__", ()):
        failed.error.add_note(note)
    return run.fail(failed.error)


def mapped(
    parent: Stage,
    function: UserFunction,
    num_parallel_calls: int | None,
    deterministic: bool | None,
    backend: str,
    timeout: float | None,
) -> Stage:
    # Only a call on another thread can be given up on.
    workers = Workers(num_parallel_calls, backend, needed=timeout is not None)
    kind = Map if deterministic is None or deterministic else UnorderedMap
    return kind(parent, function, workers, arguments.seconds(timeout, "timeout"))


class Map(OneForOne):
    def __init__(
        self, parent: Stage, function: UserFunction, workers: Workers, timeout: float | None
    ) -> None:
        super().__init__("map", parent, size=parent.size)
        self.title, self.remedy = function.title, workers.remedy
        self._function, self._workers, self._timeout = function, workers, timeout

    @property
    def reads_ahead(self) -> bool:
        return bool(self._workers.count)

    def read(self, run: Run, start: Position) -> Items:
        return (self._read_parallel if self._workers.count else self._read_inline)(run, start)

    def _attempt(self) -> Callable[[Any], Any]:
        on_threads = self._workers.count > 1 and not self._workers.in_processes
        return Detached(self._function.attempt, self.title, on_threads)

    def _read_inline(self, run: Run, start: Position) -> Items:
        attempt = self._attempt()
        for element, position in run.open(self.parent, start):
            result = attempt(element)
            if type(result) is Failed:
                result = traced(result, self.parent, run, position)
            yield result, position

    def _read_parallel(self, run: Run, start: Position) -> Items:
        for result, position in self._results(lambda: run.open(self.parent, start), ordered=True):
            if type(result) is Failed:
                result = traced(result, self.parent, run, position)
            yield result, position

    def _results(self, open_items: Callable[[], Items], ordered: bool) -> Items:
        calls = ParallelCalls(self._attempt(), self._workers, self.title, self._timeout)
        if isinstance(self.parent, Table):
            yield from calls.results(open_items(), ordered)
            return
        items = ReadAhead(open_items, self.parent.title, timeout=self._timeout)
        try:
            yield from calls.results(items, ordered)
        finally:
            items.cancel()

    def release(self) -> None:
        self._workers.release()


class UnorderedMap(Map):
    """Its position is that of the first unfinished input, and which later ones are done."""

    follows_data = True

    def signature(self) -> str:
        return f"{super().signature()}[unordered]"

    def read(self, run: Run, start: Position) -> Items:
        progress = _Progress(start)
        before = progress.before

        def unfinished() -> Items:
            return progress.unfinished(run.in_order().open(self.parent, before))

        if self._workers.count:
            results = self._results(unfinished, run.ordered)
        else:
            attempt = self._attempt()
            results = ((attempt(element), tag) for element, tag in unfinished())
        try:
            for result, (number, after) in results:
                if type(result) is Failed:
                    result = traced(result, self.parent, run, after)
                yield result, progress.finish(number)
        finally:
            del results  # a traceback would keep it, and its workers, alive

    def check(self, position: Position) -> None:
        before, done = positions.fields(position, 2)
        is_hex = isinstance(done, str) and re.fullmatch("[0-9a-f]+", done)
        positions.expect(is_hex, "a hexadecimal number", done)
        self.parent.validate(before)

    def identify(self, run: Run, position: Position) -> None:
        return None


class _Progress:
    def __init__(self, position: Position) -> None:
        self.before: Position
        self.before, done = position or (None, "0")
        self._done = self._done_at_start = int(done, 16)  # a bit for each element from `_first`
        self._first = 0
        self._after: dict[int, Position] = {}

    def unfinished(self, items: Items) -> Iterator[tuple[Any, tuple[int, Position]]]:
        for number, (element, position) in enumerate(items):
            self._after[number] = position
            if not self._done_at_start >> number & 1:
                yield element, (number, position)

    def finish(self, number: int) -> Position:
        self._done |= 1 << number - self._first
        while self._done & 1 and self._first in self._after:
            self.before = self._after.pop(self._first)
            self._first += 1
            self._done >>= 1
        return self.before, f"{self._done:x}"


class Filter(Stage):
    """With `stops`, the first element that fails the test ends it."""

    follows_data = varies_length = True
    remedy = "try computing the test in a parallel map()"

    def __init__(self, parent: Stage, predicate: UserFunction, stops: bool = False) -> None:
        super().__init__("take_while" if stops else "filter", parent)
        self.title, self._predicate, self.stops = predicate.title, predicate, stops

    def read(self, run: Run, start: Position) -> Items:
        attempt = self._predicate.attempt
        for element, position in run.open(self.parent, start):
            verdict = attempt(element)
            try:
                if not verdict:
                    if self.stops:
                        return
                    continue
            except ValueError as error:  # an array, which is neither true nor false
                verdict = Failed(annotated(error, self.title, element))
            if type(verdict) is Failed:
                yield traced(verdict, self.parent, run, position), position
            else:
                yield element, position

    def identify(self, run: Run, position: Position) -> str | None:
        return self.parent.identify(run, position)
