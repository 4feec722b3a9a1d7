"""The one parallel map: a bounded number of tasks in flight, finished in order or as they come."""

import time
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import Any, Generic, TypeVar

from feedline.reader.engine.cancellation import POLL_SECONDS, checkpoint
from feedline.reader.engine.channel import Channel
from feedline.reader.workers.base import Pool

T = TypeVar("T")

_INPUT_POLL_SECONDS = 0.002
_FURTHEST_OVERTAKING = 4096  # inputs; a saved position notes each one


class ParallelMap(Generic[T]):
    """Sends `inputs` to `pool` in chunks, each by `submit(chunk)`. `label(chunk)` is for errors.

    `window` chunks of `chunk_size` are in flight, and both may change at any time. Inputs that can
    block must be read ahead into a `queue`, so that no result waits for an input. The map
    enlarges that queue as it needs.
    """

    def __init__(
        self,
        pool: Pool,
        inputs: Iterator[T],
        submit: Callable[[list[T]], int],
        label: Callable[[list[T]], str],
        *,
        window: int,
        ordered: bool,
        timeout: float | None = None,
        queue: Channel[Any] | None = None,
    ) -> None:
        self.window = window
        self.chunk_size = 1
        self._pool, self._inputs, self._queue = pool, inputs, queue
        self._submit, self._label = submit, label
        self._ordered, self._timeout = ordered, timeout
        self._pending: dict[int, list[T]] = {}  # by ticket, oldest first
        self._least_capacity = 0 if queue is None else queue.capacity
        self._overtaking = 0
        self._ended = False
        self._error: Exception | None = None

    @property
    def room(self) -> int:
        """How many more chunks could be in flight."""
        return 0 if self._ended else max(self.window - len(self._pending), 0)

    def next_finished(self) -> tuple[int, list[T]] | None:
        """A ticket whose result is here, and its chunk. None at the end.

        An error in the inputs comes after the chunks before it. A timeout loses nothing.
        """
        self._fill(wait=True)
        if not self._pending:
            if self._error is not None:
                raise self._error
            return None
        oldest = next(iter(self._pending))
        ticket = self._wait(oldest)
        chunk = self._pending.pop(ticket)
        self._overtaking = 0 if ticket == oldest else self._overtaking + len(chunk)
        self._fill(wait=False)
        return ticket, chunk

    def close(self) -> None:
        """Want no more results. The pool can then serve another map."""
        self._ended = True
        while self._pending:
            self._pool.discard(self._pending.popitem()[0])

    def _wait(self, oldest: int) -> int:
        """Meanwhile, workers get input as it arrives."""
        pool, began = self._pool, time.monotonic()
        overtake = not self._ordered and self._overtaking < _FURTHEST_OVERTAKING
        due: Collection[int] = self._pending if overtake else (oldest,)
        while (
            ticket := pool.poll(due, _INPUT_POLL_SECONDS if self.room else POLL_SECONDS)
        ) is None:
            checkpoint()
            if self._timeout is not None and pool.waited(due, began) >= self._timeout:
                raise pool.stalled(oldest, self._timeout, self._label(self._pending[oldest]))
            self._fill(wait=False)
        return ticket

    def _fill(self, wait: bool) -> None:
        while self.room and (chunk := self._take(wait and not self._pending)):
            self._pending[self._submit(chunk)] = chunk
        # Enough for every free place, or input would trickle in at one chunk for each poll.
        wanted = max(self.chunk_size * max(self.room, 1), self._least_capacity)
        if self._queue is not None and self._queue.capacity != wanted:
            self._queue.resize(wanted)

    def _take(self, wait: bool) -> list[T]:
        count, queue = self.chunk_size, self._queue
        if queue is not None:
            if not (wait or queue or queue.closed):
                return []
            count = min(count, max(len(queue), 1))
        chunk: list[T] = []
        try:
            chunk.extend(islice(self._inputs, count))
        except Exception as error:
            self._error = error
        self._ended = len(chunk) < count
        return chunk
