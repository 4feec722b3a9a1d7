"""Tasks on persistent worker processes."""

import contextlib
import itertools
import os
import time
import warnings
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any

from feedline.reader.engine.cancellation import POLL_SECONDS
from feedline.reader.workers import segments
from feedline.reader.workers.base import Pool
from feedline.reader.workers.child import LOAD, RAISED, RETURNED
from feedline.reader.workers.connections import Connections
from feedline.reader.workers.failures import WorkerError
from feedline.reader.workers.link import SHARED_FROM_BYTES
from feedline.reader.workers.lists import LongLists
from feedline.reader.workers.pickling import Codec
from feedline.reader.workers.process import Worker
from feedline.reader.workers.sharing import Sharing

Function = Callable[..., Any]

# After a death, the others get this long to deliver the results that come before the lost one.
_EXIT_WAIT_SECONDS = 1.0
# A timeout is about the user's work, so up to this much time spent on imports does not count.
_LOADING_SECONDS = 60.0


class ProcessPool(Pool):
    """Runs `function` in `workers` processes, each of which answers its tasks in order.

    A list in place of `function` has one for each worker.
    """

    def __init__(self, function: Function | list[Function], workers: int, name: str) -> None:
        if workers < 1:
            raise ValueError(f"{name} needs at least one worker process, not {workers}.")
        self.name = name
        self._tickets = itertools.count()
        self._warned = False
        self._lists = LongLists()
        self._connections = Connections()
        self._workers = self._connections.workers
        weakref.finalize(self, self._connections.close)
        try:
            for index in range(workers):  # all start first, and boot while we pickle
                self._workers.append(Worker(index))
            self.load(function)
        except BaseException:
            self.close()
            raise

    @property
    def pids(self) -> list[int]:
        return [worker.process.pid for worker in self._workers]

    @property
    def closed(self) -> bool:
        return self._connections.closed

    @property
    def slow_to_start(self) -> bool:
        """Whether new workers would spend seconds on what these have imported."""
        return self._connections.slow_to_start

    def load(self, function: Function | list[Function]) -> None:
        """Give every worker its own copy of `function`, for the tasks submitted from now on."""
        if isinstance(function, list):
            for own, worker in zip(function, self._workers, strict=True):
                self._load(own, [worker])
        else:
            self._load(function, self._workers)

    def submit(self, *args: Any, worker: int | None = None) -> int:
        """Send a task to the given worker, or the least busy, and return its ticket."""
        chosen = self._workers[self.least_busy() if worker is None else worker]
        with self._connections.lock:
            self._check_open()
            parts = self._encode(chosen.codec, args, "an element")
            ticket = next(self._tickets)
            self._connections.owners[ticket] = chosen
            chosen.tickets.add(ticket)
            if chosen.died_at is None:
                chosen.send(ticket, parts)
        return ticket

    def least_busy(self) -> int:
        with self._connections.lock:
            self._check_open()
            self._connections.exchange(0)
            return min(self._workers, key=lambda worker: len(worker.tickets)).index

    def poll(self, tickets: Collection[int], seconds: float) -> int | None:
        connections = self._connections
        with connections.lock:
            if (ticket := self._answered(tickets)) is not None:
                return ticket
            self._check_alive([connections.owners[ticket] for ticket in tickets])
            connections.exchange(seconds)
            return self._answered(tickets)

    def result(self, ticket: int, timeout: float | None = None, label: str = "a task") -> Any:
        connections = self._connections
        if ticket not in connections.answers:
            self.wait((ticket,), timeout, label)
        with connections.lock:
            self._check_open()
            worker, parts = connections.owners.pop(ticket), connections.answers.pop(ticket)
        if worker.link.shortage:
            self._warn_of_shortage(worker.link.shortage)
        try:
            outcome, value = worker.codec.decode(parts)
        except Exception as error:
            raise WorkerError(
                f"The result of {label} in {worker} of {self.name} cannot be unpickled: {error!r}"
            ) from error
        if outcome == RETURNED:
            return value
        where = f"{label} in {worker} of {self.name}"
        if outcome == RAISED:
            raise value.error(where)
        culprit, failure = value
        raise WorkerError(
            f"The result of {where} holds a value of type {culprit!r} that cannot be pickled. "
            f"Return arrays and plain data, or do this work on a thread.\n{failure.traceback}"
        )

    def discard(self, ticket: int) -> None:
        with self._connections.lock:
            self._connections.owners.pop(ticket, None)
            self._connections.answers.pop(ticket, None)

    def settle(self, timeout: float) -> bool:
        """Wait for all tasks, discarded ones too. True if every worker is then alive and idle."""
        deadline, seconds = time.monotonic() + timeout, 0.0
        with self._connections.lock:
            while not self.closed and seconds >= 0:
                self._connections.exchange(seconds)
                if any(worker.process.poll() is not None for worker in self._workers):
                    break
                if not any(worker.tickets for worker in self._workers):
                    return True
                seconds = min(deadline - time.monotonic(), POLL_SECONDS)
        return False

    def waited(self, tickets: Collection[int], began: float) -> float:
        now, owners = time.monotonic(), self._connections.owners
        loaded = min(owners[ticket].loaded_at or now for ticket in tickets)
        return now - min(max(loaded, began), began + _LOADING_SECONDS)

    def stack(self) -> str:
        """Where the busy workers are in the user's code at this moment."""
        return "\n".join(worker.stack() for worker in self._workers if worker.tickets)

    def close(self) -> None:
        self._connections.close()

    def _load(self, function: Function, workers: Sequence[Worker]) -> None:
        codec = Codec()
        with Sharing(self._lists) as sharing, contextlib.ExitStack() as cleanup:
            family, self._lists = sharing.family(), sharing.lists
            parts = self._encode(codec, function, "its function or dataset", sharing)
            if stored := self._store(parts):
                cleanup.callback(os.close, stored[0])
            cleanup.enter_context(self._connections.lock)
            self._check_open()
            for worker in workers:
                worker.codec.shared_classes.update(codec.shared_classes)
                if worker.died_at is not None:
                    continue
                with contextlib.suppress(ConnectionError):  # reading finds the death
                    worker.prepare(sharing.descriptors, family)
                    if stored:
                        worker.link.send_stored(LOAD, *stored)
                    else:
                        worker.link.send(LOAD, parts)

    def _answered(self, tickets: Collection[int]) -> int | None:
        self._check_open()
        for ticket in tickets:
            if ticket in self._connections.answers:
                return ticket
        return None

    def _check_open(self) -> None:
        if self._connections.closed:
            raise WorkerError(f"The worker processes of {self.name} have been shut down.")

    def _check_alive(self, awaited: list[Worker]) -> None:
        for worker in self._workers:
            if worker.died_at is None:
                continue
            if worker in awaited or time.monotonic() - worker.died_at > _EXIT_WAIT_SECONDS:
                self.close()
                raise WorkerError(
                    f"In {self.name}, {worker} {worker.fate()}. "
                    "To debug it, run the same code without worker processes."
                )

    def _whereabouts(self, ticket: int) -> str:
        worker = self._connections.owners[ticket]
        stack = worker.stack()
        return f" It waits for {worker}" + (f", which is at:\n{stack}" if stack else ".")

    def _encode(
        self, codec: Codec, value: object, what: str, sharing: Sharing | None = None
    ) -> list[memoryview]:
        try:
            return codec.encode(value, sharing)
        except Exception as error:
            raise WorkerError(
                f"{self.name} cannot send {what} to a worker process: {error}. Create threading's "
                "locks, open files and connections inside the worker, or use a thread."
            ) from error

    def _store(self, parts: list[memoryview]) -> tuple[int, list[segments.Span]] | None:
        size = sum(map(len, parts))
        if size < SHARED_FROM_BYTES:
            return None
        try:
            return segments.store(parts)
        except OSError as error:
            self._warn_of_shortage(f"{size:,} bytes needed: {error}")
            return None

    def _warn_of_shortage(self, reason: str) -> None:
        if not self._warned:
            self._warned = True
            warnings.warn(
                f"{self.name} cannot get shared memory ({reason}), so large arrays go through a "
                "socket, which is slower. Allow the job more memory, or use smaller batches.",
                RuntimeWarning,
                stacklevel=2,
            )
