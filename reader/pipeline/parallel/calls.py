"""One function over many elements at once, in chunks so that hand-offs do not dominate."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from typing import Any, NamedTuple

from feedline.reader.pipeline.arguments import MEMORY_BUDGET
from feedline.reader.pipeline.elements import describe, weigh
from feedline.reader.pipeline.parallel.pools import Workers
from feedline.reader.pipeline.parallel.read_ahead import ReadAhead
from feedline.reader.pipeline.run import Failed, Items
from feedline.reader.workers import Failure, ParallelMap, Pool

CHUNK_SECONDS = 0.008
CHUNK_BYTES = 4 << 20
LONGEST_CHUNK = 1024

_CHUNKS_PER_WORKER = 3


class _Answer(NamedTuple):
    results: list[Any]
    seconds: float
    element_bytes: int


def portable(result: Any) -> Any:
    """A worker process's result, with any error in a form that can reach the parent."""
    if type(result) is not Failed:
        return result
    return _FailedElsewhere(Failure.capture(result.error))


class _FailedElsewhere:
    """Unpickles as a Failed."""

    def __init__(self, failure: Failure) -> None:
        self._failure = failure

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (self._failure,)


def _arrived(failure: Failure) -> Failed:
    return Failed(failure.error("a worker process"))


@dataclass(frozen=True)
class _Task:
    attempt: Callable[[Any], Any]
    in_process: bool

    def __call__(self, chunk: list[Any]) -> _Answer:
        began = time.perf_counter()
        results = [self.attempt(element) for element in chunk]
        seconds = time.perf_counter() - began
        element_bytes = max(weigh(chunk[0]) + weigh(results[0]), 1)
        sent = list(map(portable, results)) if self.in_process else results
        return _Answer(sent, seconds, element_bytes)


class ParallelCalls:
    """One pass of a parallel map. `attempt` returns a Failed rather than raising."""

    def __init__(
        self, attempt: Callable[[Any], Any], workers: Workers, name: str, timeout: float | None
    ) -> None:
        self._task = _Task(attempt, workers.in_processes)
        self._workers, self._name, self._timeout = workers, name, timeout
        self._done = 0

    def results(self, items: Items, ordered: bool) -> Iterator[tuple[Any, Any]]:
        """For each (element, tag), (result, tag). Input that may block must be a ReadAhead."""
        workers, queue = self._workers, items.channel if isinstance(items, ReadAhead) else None
        with self._open_pool() as pool:
            calls = ParallelMap(
                pool,
                items,
                lambda chunk: pool.submit([element for element, _ in chunk]),
                _name_of,
                window=workers.count * (1 if workers.autotuned else _CHUNKS_PER_WORKER),
                ordered=ordered,
                timeout=self._timeout,
                queue=queue,
            )
            with closing(calls):
                while (finished := calls.next_finished()) is not None:
                    ticket, chunk = finished
                    answer: _Answer = pool.result(ticket, label=_name_of(chunk))
                    self._learn(calls, answer)
                    yield from zip(answer.results, (tag for _, tag in chunk), strict=True)

    def _open_pool(self) -> AbstractContextManager[Pool]:
        workers = self._workers
        open_pool = workers.processes if workers.in_processes else workers.threads
        return open_pool(self._task, self._name)

    def _learn(self, calls: ParallelMap[Any], answer: _Answer) -> None:
        """Size chunks by time and memory. They grow slowly, so a short read does little extra."""
        count = len(answer.results)
        self._done += count
        by_time = int(CHUNK_SECONDS * count / max(answer.seconds, 1e-9))
        by_memory = CHUNK_BYTES // answer.element_bytes
        calls.chunk_size = max(min(by_time, by_memory, self._done // 16, LONGEST_CHUNK), 1)
        if self._workers.autotuned:
            fitting = MEMORY_BUDGET // (calls.chunk_size * answer.element_bytes)
            calls.window = max(min(fitting, _CHUNKS_PER_WORKER * self._workers.count), 1)


def _name_of(chunk: list[tuple[Any, Any]]) -> str:
    others = f" or one of the next {len(chunk) - 1}" if len(chunk) > 1 else ""
    return f"element {describe(chunk[0][0])}{others}"
