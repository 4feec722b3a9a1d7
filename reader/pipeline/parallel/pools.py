"""Where parallel calls run: on threads for one pass, or on processes kept between passes."""

import itertools
import math
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol

from feedline.reader.engine.cancellation import POLL_SECONDS, checkpoint
from feedline.reader.engine.channel import Channel
from feedline.reader.engine.epoch import Epoch
from feedline.reader.pipeline import arguments
from feedline.reader.workers import ProcessPool, Reserve

_PATIENCE_SECONDS = 1.0  # for kept workers to finish what an abandoned pass left them


class Pool(Protocol):
    def submit(self, *args: Any) -> int: ...
    def wait(self, tickets: Collection[int], timeout: float) -> int: ...
    def result(self, ticket: int, *, label: str) -> Any: ...
    def discard(self, ticket: int) -> None: ...


class ThreadPool:
    """The standard library's pool joins its threads at exit, so one stuck call would hang it."""

    def __init__(self, function: Callable[..., Any], workers: int, name: str) -> None:
        self._function = function
        self._tickets = itertools.count()
        self._tasks: Channel[tuple[int, tuple[Any, ...]]] = Channel(1 << 30)  # the caller bounds it
        self._results: dict[int, Any] = {}
        self._finished = threading.Condition()
        self._workers = [Epoch(self._serve, 1, name) for _ in range(workers)]

    def submit(self, *args: Any) -> int:
        ticket = next(self._tickets)
        self._tasks.put((ticket, args))
        return ticket

    def wait(self, tickets: Collection[int], timeout: float) -> int:
        def finished() -> list[int]:
            return [ticket for ticket in tickets if ticket in self._results]

        with self._finished:
            if found := self._finished.wait_for(finished, timeout):
                return found[0]
        for worker in self._workers:
            if worker.channel.closed:
                raise worker.channel.ending()
        raise TimeoutError

    def result(self, ticket: int, *, label: str) -> Any:
        return self._results.pop(ticket)

    def discard(self, ticket: int) -> None:
        self._results.pop(ticket, None)

    def close(self) -> None:
        self._tasks.cancel()
        while self._workers:
            self._workers.pop().cancel(wait=False)

    def _serve(self) -> Iterator[None]:
        while True:
            ticket, args = self._tasks.get()
            checkpoint()
            self._results[ticket] = self._function(*args)
            with self._finished:
                self._finished.notify()


class Workers:
    """How a stage runs its calls. With a `count` of 0 it makes them itself."""

    def __init__(self, num_parallel_calls: int | None, backend: str, needed: bool = False) -> None:
        self.in_processes = arguments.one_of(backend, "backend", ("thread", "process")) != "thread"
        self.autotuned = num_parallel_calls == arguments.AUTOTUNE
        if num_parallel_calls is None and not self.in_processes:
            self.count = int(needed)
        else:
            self.count = arguments.count_or_cores(num_parallel_calls, "num_parallel_calls")
        self._reserve = Reserve()

    @property
    def remedy(self) -> str:
        if not self.count:
            return "try num_parallel_calls=AUTOTUNE, with backend='process' if it is pure Python"
        if not self.in_processes:
            return "try backend='process' if it is pure Python, else more num_parallel_calls"
        return "try more num_parallel_calls, or cache() after it"

    @contextmanager
    def threads(self, function: Callable[..., Any], name: str) -> Iterator[ThreadPool]:
        pool = ThreadPool(function, self.count, name)
        try:
            yield pool
        finally:
            pool.close()

    @contextmanager
    def processes(self, function: Callable[..., Any], name: str) -> Iterator[ProcessPool]:
        """Kept workers get `function` anew: what it captures may have changed since."""
        pool = self._reserve.borrow(function, self.count, name, patience=_PATIENCE_SECONDS)
        try:
            yield pool
        except (Exception, KeyboardInterrupt):
            pool.close()
            raise
        finally:
            self._reserve.give_back(pool, persistent=True)

    def release(self) -> None:
        self._reserve.release()


def first_finished(
    pool: Pool, tickets: Collection[int], timeout: float | None = None, poll: float = POLL_SECONDS
) -> int | None:
    """The first of `tickets` to finish, or None after `timeout`. Cancelling ends the wait."""
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    while (left := deadline - time.monotonic()) > 0:
        with suppress(TimeoutError):
            return pool.wait(tickets, min(left, poll))
        checkpoint()
    return None
