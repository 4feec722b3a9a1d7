"""Queues with TensorFlow's rules.

These do not sit on the engine's Channel, which has no lock to make several elements leave as one,
to put them back after a timeout, or to keep a floor under a shuffle.
"""

import contextlib
import math
import random
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from feedline.reader.engine.cancellation import POLL_SECONDS, checkpoint
from feedline.reader.engine.channel import check_capacity
from feedline.reader.engine.monitor import Monitor
from feedline.reader.queues.components import Components, Element
from feedline.reader.queues.errors import CancelledError, OutOfRangeError


class FIFOQueue:
    """A bounded first-in, first-out queue of arrays, or of tuples of them.

    Blocked calls are served in the order that they came. Each takes an optional `timeout` in
    seconds. Iterating dequeues until the queue is closed and empty.
    """

    def __init__(
        self,
        capacity: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        shared_name: str | None = None,
        name: str = "fifo_queue",
    ) -> None:
        if shared_name:
            raise NotImplementedError(
                "shared_name is not supported. Share the queue object itself."
            )
        self.name = name
        self._components = Components(dtypes, shapes, names, f"queue {name!r}")
        self.dtypes = self._components.dtypes
        self.shapes = self._components.shapes
        self.names = self._components.names
        self._capacity = math.inf if capacity == -1 else check_capacity(capacity)
        self._floor = 0
        self._elements: Any = deque()
        self._changed = Monitor()
        self._producers: deque[object] = deque()  # the calls in progress, in order of arrival
        self._consumers: deque[object] = deque()
        self._closed = False
        self._cancelled = False
        self._failure: BaseException | None = None
        self._failure_is_reported = False

    def enqueue(self, vals: Any, timeout: float | None = None) -> None:
        """Add a copy of one element. A list or tuple holds one entry per component."""
        self._put([self._components.element(vals)], timeout)

    def enqueue_many(self, vals: Any, timeout: float | None = None) -> None:
        """Add an element for each row of the components, as room appears."""
        self._put(self._components.elements(vals), timeout)

    def dequeue(self, timeout: float | None = None) -> Any:
        return self._take(1, 1, timeout, lambda taken: self._components.single(taken[0]))

    def dequeue_many(self, n: int, timeout: float | None = None) -> Any:
        """Exactly `n` elements, stacked. If it fails, none has left the queue."""
        return self._take(n, n, timeout, self._components.batch)

    def dequeue_up_to(self, n: int, timeout: float | None = None) -> Any:
        """Like `dequeue_many`, but a closed queue gives its last elements however few."""
        return self._take(min(n, 1), n, timeout, self._components.batch)

    def size(self) -> int:
        return len(self._elements)

    def is_closed(self) -> bool:
        return self._closed

    def close(self, cancel_pending_enqueues: bool = False) -> None:
        """Refuse new enqueues. Those already waiting for room go on, unless they are cancelled."""
        with self._changed:
            self._closed = True
            self._cancelled |= cancel_pending_enqueues
            self._changed.notify_all()

    def _note_failure(self, error: BaseException, reported: bool) -> None:
        """Record that a producer failed, so that no consumer takes that for the end of the input.

        Iteration raises `error` after the last element. So does `dequeue`, unless a Coordinator
        has it `reported` and will raise it from `join`.
        """
        with self._changed:
            if self._failure is None and not self._cancelled:
                self._failure, self._failure_is_reported = error, reported

    def __iter__(self) -> Iterator[Any]:
        with contextlib.suppress(OutOfRangeError):
            while True:
                yield self.dequeue()
        if self._failure is not None:
            raise self._failure

    def _put(self, elements: list[Element], timeout: float | None) -> None:
        deadline, rest = _deadline(timeout), deque(elements)
        with self._changed, self._in_line(self._producers) as is_first:
            refused = self._closed
            while not refused and not self._cancelled:
                while rest and is_first() and len(self._elements) < self._capacity:
                    self._elements.append(rest.popleft())
                    self._changed.notify_all()
                if not rest:
                    return
                if not self._wait(deadline):
                    stored = f"{len(elements) - len(rest)} of {len(elements)}"
                    raise TimeoutError(
                        f"Queue {self.name!r} stayed full for {timeout:g} s; it took {stored}."
                    )
        raise CancelledError(f"Queue {self.name!r} is closed, and takes no more elements.")

    def _take(
        self, least: int, most: int, timeout: float | None, pack: Callable[[list[Element]], Any]
    ) -> Any:
        if most < 0:
            raise ValueError(f"Cannot dequeue {most} elements.")
        deadline = _deadline(timeout)
        taken: list[Element] = []  # filled as they come, so that `most` may exceed the capacity
        with self._changed, self._in_line(self._consumers) as is_first:
            try:
                while not (is_first() and self._collect(taken, most)):
                    if not self._wait(deadline):
                        raise TimeoutError(
                            f"Queue {self.name!r} had only {len(taken)} of {most} elements to give "
                            f"after {timeout:g} s. They are still in it."
                        )
                if len(taken) < least:
                    raise self._end_error(most, len(taken))
                return pack(taken)
            except BaseException:
                self._put_back(taken)
                raise

    def _collect(self, taken: list[Element], most: int) -> bool:
        """Move what may leave into `taken`. True if it is full, or if no more will come."""
        ended = self._closed and (self._cancelled or not self._producers)
        while len(taken) < most and len(self._elements) > (0 if ended else self._floor):
            taken.append(self._pop())
            self._changed.notify_all()
        return ended or len(taken) == most

    def _pop(self) -> Any:
        return self._elements.popleft()

    def _put_back(self, taken: list[Element]) -> None:
        self._elements.extendleft(reversed(taken))

    def _end_error(self, wanted: int, found: int) -> BaseException:
        if self._failure is not None and not self._failure_is_reported:
            return self._failure
        return OutOfRangeError(
            f"Queue {self.name!r} is closed, and has {found} of the {wanted} elements asked for."
        )

    @contextlib.contextmanager
    def _in_line(self, line: deque[object]) -> Iterator[Callable[[], bool]]:
        place = object()
        line.append(place)
        try:
            yield lambda: line[0] is place
        finally:
            line.remove(place)
            self._changed.notify_all()

    def _wait(self, deadline: float) -> bool:
        left = deadline - time.monotonic()
        if left > 0:
            self._changed.wait(min(left, POLL_SECONDS))
            checkpoint()
        return left > 0


class RandomShuffleQueue(FIFOQueue):
    """Gives its elements in random order, and while open keeps `min_after_dequeue` to mix with."""

    def __init__(
        self,
        capacity: int,
        min_after_dequeue: int,
        dtypes: Any,
        shapes: Any = None,
        names: Any = None,
        seed: int | None = None,
        shared_name: str | None = None,
        name: str = "random_shuffle_queue",
    ) -> None:
        super().__init__(capacity, dtypes, shapes, names, shared_name, name)
        if not 0 <= min_after_dequeue < self._capacity:
            raise ValueError(
                f"min_after_dequeue must be from 0 to below the capacity of {capacity}, not "
                f"{min_after_dequeue}, or no element could ever leave the open queue."
            )
        self._floor = min_after_dequeue
        self._elements = []
        self._random = random.Random(None if seed is None else int(seed))

    def _pop(self) -> Any:
        elements, at = self._elements, self._random.randrange(len(self._elements))
        elements[at], elements[-1] = elements[-1], elements[at]
        return elements.pop()

    def _put_back(self, taken: list[Element]) -> None:
        self._elements.extend(taken)


def _deadline(timeout: float | None) -> float:
    return math.inf if timeout is None else time.monotonic() + timeout
