"""The one bounded queue."""

import math
import operator
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from types import TracebackType
from typing import Generic, TypeVar

from feedline.reader.engine.cancellation import POLL_SECONDS, checkpoint
from feedline.reader.engine.errors import EOFException

T = TypeVar("T")

_NAP_SECONDS = 0.01
# Steps that drain this many items within one nap are bound by the GIL. A producer woken early would
# only fight them for it, so it waits until the queue is empty.
_DEEP = 32
_NOBODY = -1


class Stalled(TimeoutError):
    """A wait on a channel timed out, as opposed to a TimeoutError that a producer sent."""


def check_capacity(capacity: int, name: str = "capacity") -> int:
    try:
        count = operator.index(capacity)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, 1 or more, not {capacity!r}.") from None
    if count < 1:
        raise ValueError(f"{name} must be 1 or more, not {count}.")
    return count


class Channel(Generic[T]):
    """A bounded queue that carries its own end, or an error, behind the last item.

    Waking a thread costs more than a small batch does, so `put` and `get` wake nobody unless
    the other side has asked for that. A sleeper first asks and then checks, and its peer first
    acts and then looks for a request, so no wake-up is lost. Any number of threads may put and
    get, but each producer beyond the first may overshoot the capacity by one item.

    Each sleeper waits on a queue of its own, so that a Ctrl-C finds no lock to leave held.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = check_capacity(capacity)
        self.closed = False
        self.cancelled = False
        self.total = 0  # items ever put
        self.consumer_waited = 0.0  # seconds
        self.producer_waited = 0.0
        self._items: deque[T] = deque()
        self._closing = threading.RLock()
        self._sleepers: set[SimpleQueue[None]] = set()
        self._wake_on_put = False
        self._wake_at_size = _NOBODY
        self._failure: tuple[BaseException, TracebackType | None] | None = None

    def __len__(self) -> int:
        return len(self._items)

    def put(self, item: T) -> bool:
        """Append `item` once there is room. False if the channel was closed instead."""
        if len(self._items) >= self.capacity:
            self._wait_for_room()
        if self.closed:
            return False
        self._items.append(item)
        self.total += 1
        if self._wake_on_put:
            self._wake()
        return True

    def get(self, timeout: float | None = None) -> T:
        """The oldest item. Once closed and drained, raises the error or else EOFException."""
        items = self._items
        while not self.cancelled:
            try:
                item = items.popleft()
            except IndexError:
                pass
            else:
                if len(items) <= self._wake_at_size:
                    self._wake()
                return item
            if self.closed and not items:
                break
            self._wait_until(items.__len__, timeout)
        raise self.ending()

    def wait_for_total(self, total: int, timeout: float | None = None) -> bool:
        """Wait, taking nothing, until `total` items have been put. False if they never will be."""
        if self.total < total:
            self._wait_until(lambda: self.total >= total, timeout)
        return self.total >= total and not self.cancelled

    def resize(self, capacity: int) -> None:
        self.capacity = check_capacity(capacity)
        self._wake()

    def close(self, error: BaseException | None = None) -> None:
        """Accept no more items. Those queued can still be had, and `error` comes after them."""
        with self._closing:
            if not self.closed:
                self._failure = None if error is None else (error, error.__traceback__)
                self.closed = True
        self._wake()

    def cancel(self) -> None:
        """Close the channel and drop what it holds."""
        self.cancelled = self.closed = True
        self._failure = None
        self._items.clear()
        self._wake()

    def fail_now(self, error: BaseException) -> None:
        """In a forked child, where the lock may be held by a thread that is not there."""
        self._closing, self._sleepers = threading.RLock(), set()
        self._items.clear()
        self._failure, self.closed, self.total = (error, None), True, 0

    @property
    def failed(self) -> bool:
        return self._failure is not None

    def ending(self) -> BaseException:
        """What comes after the last item."""
        if (failure := self._failure) is None:
            return EOFException("There is no more data in this epoch.")
        error, traceback = failure
        return error.with_traceback(traceback)  # or it would grow with every raise

    def _wake(self) -> None:
        self._wake_on_put = False
        self._wake_at_size = _NOBODY
        for sleeper in self._sleepers.copy():
            sleeper.put(None)
            self._sleepers.discard(sleeper)

    def _sleep(self, is_over: Callable[[], object], seconds: float | None) -> None:
        """Until woken, unless `is_over`, which first asks for that, holds already."""
        sleeper: SimpleQueue[None] = SimpleQueue()
        try:
            self._sleepers.add(sleeper)
            if not is_over():
                with suppress(Empty):
                    sleeper.get(timeout=seconds)
        finally:
            self._sleepers.discard(sleeper)

    def _wait_until(self, ready: Callable[[], object], timeout: float | None) -> None:
        def is_over() -> object:
            self._wake_on_put = True
            return ready() or self.closed

        began = time.perf_counter()
        deadline = math.inf if timeout is None else began + timeout
        try:
            self._wake()  # a wait for several items may begin above the size that a producer awaits
            while not (ready() or self.closed):
                left = deadline - time.perf_counter()
                if left <= 0:
                    raise Stalled(f"Nothing arrived within {timeout:g} s.")
                self._sleep(is_over, min(left, POLL_SECONDS))
                checkpoint()
        finally:
            self.consumer_waited += time.perf_counter() - began

    def _wait_for_room(self) -> None:
        """Nap until the queue runs low, so that a fast consumer wakes us once for many items.

        If a whole nap frees no room the consumer is slow, and its very next `get` wakes us.
        """

        def is_over() -> bool:
            self._wake_at_size = max(self._wake_at_size, size)
            return len(self._items) < self.capacity or self.closed

        began = time.perf_counter()
        size = 0 if self.capacity >= _DEEP else self.capacity // 2
        nap: float | None = _NAP_SECONDS
        while len(self._items) >= self.capacity and not self.closed:
            self._sleep(is_over, nap)
            size, nap = self.capacity - 1, None
        self.producer_waited += time.perf_counter() - began
