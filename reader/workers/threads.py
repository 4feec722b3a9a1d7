"""Tasks on threads."""

import itertools
import sys
from collections.abc import Callable, Collection, Iterator
from typing import Any

from feedline.reader.engine.cancellation import checkpoint
from feedline.reader.engine.channel import Channel
from feedline.reader.engine.epoch import Epoch
from feedline.reader.engine.monitor import Monitor
from feedline.reader.workers.base import Pool


class ThreadPool(Pool):
    """The standard library's pool joins its threads at exit, so one stuck call would hang it.

    One thread at a time may wait for results.
    """

    def __init__(self, function: Callable[..., Any], workers: int, name: str) -> None:
        self.name = name
        self._function = function
        self._tickets = itertools.count()
        self._tasks: Channel[tuple[int, tuple[Any, ...]]] = Channel(sys.maxsize)
        self._answers: dict[int, tuple[Any, Exception | None]] = {}
        self._finished = Monitor()
        self._waiting = False
        self._workers = [Epoch(self._serve, 1, name) for _ in range(workers)]

    def submit(self, *args: Any) -> int:
        ticket = next(self._tickets)
        self._tasks.put((ticket, args))
        return ticket

    def poll(self, tickets: Collection[int], seconds: float) -> int | None:
        if (ticket := self._answered(tickets)) is not None:
            return ticket
        with self._finished:
            self._waiting = True  # asked first and then checked, so no wake-up is lost
            self._finished.wait_for(lambda: self._answered(tickets) is not None, seconds)
            self._waiting = False
        if (ticket := self._answered(tickets)) is not None:
            return ticket
        for worker in self._workers:
            if worker.channel.closed:
                raise worker.channel.ending()
        return None

    def result(self, ticket: int, timeout: float | None = None, label: str = "a task") -> Any:
        if ticket not in self._answers:
            self.wait((ticket,), timeout, label)
        value, error = self._answers.pop(ticket)
        if isinstance(error, StopIteration):  # which would pass for the end of the results
            raise RuntimeError(f"The function of {self.name} raised StopIteration.") from error
        if error is not None:
            raise error
        return value

    def discard(self, ticket: int) -> None:
        self._answers.pop(ticket, None)

    def close(self) -> None:
        self._tasks.cancel()
        while self._workers:
            self._workers.pop().cancel(wait=False)

    def stack(self) -> str:
        """Where each thread is at this moment."""
        return "".join(worker.stack() for worker in self._workers)

    def _answered(self, tickets: Collection[int]) -> int | None:
        for ticket in tickets:
            if ticket in self._answers:
                return ticket
        return None

    def _serve(self) -> Iterator[None]:
        while True:
            ticket, args = self._tasks.get()
            checkpoint()
            try:
                self._answers[ticket] = self._function(*args), None
            except Exception as error:
                self._answers[ticket] = None, error
            if self._waiting:
                with self._finished:
                    self._finished.notify_all()
