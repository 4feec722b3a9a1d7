"""One function over many elements at once, in chunks so that hand-offs do not dominate."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from feedline.reader.pipeline.arguments import MEMORY_BUDGET
from feedline.reader.pipeline.elements import describe, weigh
from feedline.reader.pipeline.parallel.pools import Pool, Workers, first_finished
from feedline.reader.pipeline.parallel.read_ahead import ReadAhead
from feedline.reader.pipeline.run import Failed, Items
from feedline.reader.workers import Failure

CHUNK_SECONDS = 0.008
CHUNK_BYTES = 4 << 20
LONGEST_CHUNK = 1024

_CHUNKS_PER_WORKER = 3
_INPUT_POLL_SECONDS = 0.002
_FURTHEST_OVERTAKING = 4096  # elements; a position notes each one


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


class _Inputs:
    """Gives what is there without waiting for more, and holds an error back until it is due."""

    def __init__(self, items: Items) -> None:
        self._items = items
        self.ended = False
        self.error: Exception | None = None

    def expect(self, count: int) -> None:
        """Have this many read ahead."""
        if isinstance(self._items, ReadAhead) and self._items.channel.capacity != count:
            self._items.channel.resize(count)

    def take(self, count: int, wait: bool) -> list[tuple[Any, Any]]:
        items = self._items
        if isinstance(items, ReadAhead):
            if not (wait or items.ready()):
                return []
            count = min(count, max(len(items.channel), 1))
        taken: list[tuple[Any, Any]] = []
        try:
            taken.extend(islice(items, count))
        except Exception as error:
            self.error = error
        self.ended = len(taken) < count
        return taken


class ParallelCalls:
    """One pass of a parallel map. `attempt` returns a Failed rather than raising."""

    def __init__(
        self, attempt: Callable[[Any], Any], workers: Workers, name: str, timeout: float | None
    ) -> None:
        self._task = _Task(attempt, workers.in_processes)
        self._workers, self._name, self._timeout = workers, name, timeout
        self._pending: dict[int, list[tuple[Any, Any]]] = {}  # by ticket, oldest first
        self._chunk_size = 1
        self._window = workers.count if workers.autotuned else _CHUNKS_PER_WORKER * workers.count
        self._done = 0
        self._overtaking = 0

    def results(self, items: Items, ordered: bool) -> Iterator[tuple[Any, Any]]:
        """For each (element, tag), (result, tag). Input that may block must be a ReadAhead."""
        inputs = _Inputs(items)
        with self._open_pool() as pool:
            try:
                while (ticket := self._next_finished(pool, inputs, ordered)) is not None:
                    chunk = self._pending.pop(ticket)
                    answer: _Answer = pool.result(ticket, label=_name_of(chunk))
                    self._learn(answer)
                    self._submit(pool, inputs, wait=False)
                    yield from zip(answer.results, (tag for _, tag in chunk), strict=True)
            finally:
                for ticket in self._pending:
                    pool.discard(ticket)
            if inputs.error:
                raise inputs.error

    def _open_pool(self) -> AbstractContextManager[Pool]:
        workers = self._workers
        open_pool = workers.processes if workers.in_processes else workers.threads
        return open_pool(self._task, self._name)

    def _submit(self, pool: Pool, inputs: _Inputs, wait: bool) -> None:
        while len(self._pending) < self._window and not inputs.ended:
            chunk = inputs.take(self._chunk_size, wait and not self._pending)
            if not chunk:
                break
            self._pending[pool.submit([element for element, _ in chunk])] = chunk
        # Enough for every free place, or input would trickle in at one chunk for each poll.
        inputs.expect(self._chunk_size * max(self._window - len(self._pending), 1))

    def _next_finished(self, pool: Pool, inputs: _Inputs, ordered: bool) -> int | None:
        """The chunk to deliver next, or None at the end. Workers get input as it arrives."""
        self._submit(pool, inputs, wait=True)
        if not self._pending:
            return None
        oldest, began = next(iter(self._pending)), time.monotonic()
        while True:
            overtake = not ordered and self._overtaking < _FURTHEST_OVERTAKING
            hungry = len(self._pending) < self._window and not inputs.ended
            patience = _INPUT_POLL_SECONDS if hungry else self._timeout
            ticket = first_finished(pool, list(self._pending) if overtake else [oldest], patience)
            if ticket is not None:
                overtaking = self._overtaking + len(self._pending[ticket])
                self._overtaking = 0 if ticket == oldest else overtaking
                return ticket
            if self._timeout is not None and time.monotonic() - began >= self._timeout:
                raise TimeoutError(
                    f"{self._name} gave no result for {_name_of(self._pending[oldest])} within "
                    f"{self._timeout:g} s. Unblock its function, or allow a longer timeout."
                )
            self._submit(pool, inputs, wait=False)

    def _learn(self, answer: _Answer) -> None:
        """Size chunks by time and memory. They grow slowly, so a short read does little extra."""
        count = len(answer.results)
        self._done += count
        by_time = int(CHUNK_SECONDS * count / max(answer.seconds, 1e-9))
        by_memory = CHUNK_BYTES // answer.element_bytes
        self._chunk_size = max(min(by_time, by_memory, self._done // 16, LONGEST_CHUNK), 1)
        if self._workers.autotuned:
            fitting = MEMORY_BUDGET // (self._chunk_size * answer.element_bytes)
            self._window = max(min(fitting, _CHUNKS_PER_WORKER * self._workers.count), 1)


def _name_of(chunk: list[tuple[Any, Any]]) -> str:
    others = f" or one of the next {len(chunk) - 1}" if len(chunk) > 1 else ""
    return f"element {describe(chunk[0][0])}{others}"
