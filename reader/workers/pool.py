"""Tasks on persistent worker processes."""

import contextlib
import itertools
import math
import os
import select
import socket
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Collection
from typing import Any, Self

from feedline.reader.engine.cancellation import POLL_SECONDS, checkpoint
from feedline.reader.workers import segments
from feedline.reader.workers.child import LOAD, RAISED, RETURNED
from feedline.reader.workers.failures import StallError, WorkerError
from feedline.reader.workers.link import SHARED_FROM_BYTES
from feedline.reader.workers.pickling import Codec
from feedline.reader.workers.process import Worker, stop

# After a death, the others get this long to deliver the results that come before the lost one.
_MOURNING_SECONDS = 1.0
# A timeout is about the user's work, so up to this much time spent on imports does not count.
_LOADING_SECONDS = 60.0


class ProcessPool:
    """Runs `function` in `workers` processes, each of which answers its tasks in order.

    There is no thread in the parent. Its sockets never block, and whoever waits for a result moves
    the bytes in both directions, so neither side can wait for the other to read.
    """

    def __init__(self, function: Callable[..., Any], workers: int, name: str) -> None:
        if workers < 1:
            raise ValueError(f"{name} needs at least one worker process, not {workers}.")
        self.name = name
        self._lock = threading.RLock()
        self._tickets = itertools.count()
        self._owners: dict[int, Worker] = {}  # of the tickets whose result is still wanted
        self._answers: dict[int, list[memoryview]] = {}
        self._warned = False
        self._workers: list[Worker] = []
        self._stop = weakref.finalize(self, _stop_workers, self._workers, self._lock)
        try:
            for index in range(workers):  # all start first, and boot while we pickle
                self._workers.append(Worker(index))
            for worker in self._workers:
                worker.prepare()
            self.load(function)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def pids(self) -> list[int]:
        return [worker.process.pid for worker in self._workers]

    @property
    def closed(self) -> bool:
        return not self._stop.alive

    def load(self, function: Callable[..., Any]) -> None:
        """Give every worker its own copy of `function`, for the tasks submitted from now on."""
        codec = Codec()
        parts = self._encode(codec, function, "its function or dataset", reopen_files=True)
        with self._lock, contextlib.ExitStack() as cleanup:
            self._check_open()
            stored = self._store(parts)
            if stored:
                cleanup.callback(os.close, stored[0])
            for worker in self._workers:
                worker.codec.shared_classes.update(codec.shared_classes)
                if worker.died_at is not None:
                    continue
                worker.loading = True
                if stored:
                    with contextlib.suppress(ConnectionError):
                        worker.link.send_stored(LOAD, *stored)
                else:
                    worker.send(LOAD, parts)

    def submit(self, *args: Any, worker: int | None = None) -> int:
        """Send a task to the given worker, or the least busy, and return its ticket."""
        with self._lock:
            self._check_open()
            chosen = self._least_busy() if worker is None else self._workers[worker]
            parts = self._encode(chosen.codec, args, "an element")
            ticket = next(self._tickets)
            self._owners[ticket] = chosen
            chosen.tickets.add(ticket)
            if chosen.died_at is None:
                chosen.send(ticket, parts)
        return ticket

    def wait(self, tickets: Collection[int], timeout: float | None = None) -> int:
        """The first of `tickets` whose result is here. After a StallError they are still valid.

        A timeout of POLL_SECONDS or less is a mere poll: it is kept to even while workers start,
        and its error does not stop to ask for a stack.
        """
        polling = timeout is not None and timeout <= POLL_SECONDS
        began = time.monotonic()
        deadline = math.inf if timeout is None else began + timeout
        expired = False
        while True:
            with self._lock:
                self._check_open()
                for ticket in tickets:
                    if ticket in self._answers:
                        return ticket
                awaited = [self._owners[ticket] for ticket in tickets]
                self._check_alive(awaited)
            if timeout and not polling and all(worker.loading for worker in awaited):
                deadline = min(time.monotonic(), began + _LOADING_SECONDS) + timeout
            if expired:
                raise self._stalled(awaited[0], timeout or 0, with_stack=not polling)
            remaining = deadline - time.monotonic()
            moved = self._exchange(min(max(remaining, 0), POLL_SECONDS))
            expired = remaining <= 0 and not moved
            checkpoint()

    def result(self, ticket: int, timeout: float | None = None, label: str = "a task") -> Any:
        """What the task returned, or its exception. `label` names the task in errors."""
        if ticket not in self._answers:
            self.wait((ticket,), timeout)
        with self._lock:
            self._check_open()
            worker, parts = self._owners.pop(ticket), self._answers.pop(ticket)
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
        """Drop a task's result, now or when it comes."""
        with self._lock:
            self._owners.pop(ticket, None)
            self._answers.pop(ticket, None)

    def settle(self, timeout: float) -> bool:
        """Wait for all tasks, discarded ones too. True if every worker is then alive and idle."""
        deadline = time.monotonic() + timeout
        self._exchange(0)
        while not self.closed and all(worker.died_at is None for worker in self._workers):
            if not any(worker.tickets for worker in self._workers):
                return True
            if (remaining := deadline - time.monotonic()) <= 0:
                break
            self._exchange(min(remaining, POLL_SECONDS))
        return False

    def stack(self, worker: int) -> str:
        """Where a worker is in the user's code at this moment."""
        return self._workers[worker].stack()

    def close(self) -> None:
        """End the workers, whatever they are doing. Results already taken stay valid."""
        with self._lock:
            self._stop()
            self._answers.clear()

    def _least_busy(self) -> Worker:
        self._exchange(0)
        return min(self._workers, key=lambda worker: len(worker.tickets))

    def _exchange(self, timeout: float) -> bool:
        """Wait until a socket is ready, and move what can be moved. False if none was."""
        poller, polled = select.poll(), {}
        with self._lock:
            for worker in self._workers:
                if (descriptor := worker.link.socket.fileno()) >= 0:
                    polled[descriptor] = worker
                    writing = select.POLLOUT if worker.link.unsent else 0
                    poller.register(descriptor, select.POLLIN | writing)
        events = poller.poll(timeout * 1000)
        with self._lock:
            if self.closed:
                return False
            try:
                for descriptor, event in events:
                    self._serve(polled[descriptor], event)
            except BaseException:  # Ctrl-C, say: half a message may be lost, so nothing can follow
                self.close()
                raise
            if timeout and not events:
                self._cut_off_the_dead()
        return bool(events)

    def _serve(self, worker: Worker, event: int) -> None:
        if worker.died_at is not None:
            return
        if event & select.POLLOUT:
            with contextlib.suppress(ConnectionError):
                worker.link.flush()
        try:
            answers = worker.link.receive()
        except BlockingIOError:
            return
        except EOFError:
            stop([worker])
            worker.died_at = time.monotonic()
            return
        for ticket, parts in answers:
            worker.loading = False
            worker.tickets.discard(ticket)
            if ticket in self._owners:
                self._answers[ticket] = parts

    def _cut_off_the_dead(self) -> None:
        """A process that a worker forked holds its socket open, and so hides its death."""
        for worker in self._workers:
            if worker.died_at is None and worker.process.poll() is not None:
                with contextlib.suppress(OSError):
                    worker.link.socket.shutdown(socket.SHUT_RDWR)

    def _check_open(self) -> None:
        if not self._stop.alive:
            raise WorkerError(f"The worker processes of {self.name} have been shut down.")

    def _check_alive(self, awaited: list[Worker]) -> None:
        for worker in self._workers:
            if worker.died_at is None:
                continue
            if worker in awaited or time.monotonic() - worker.died_at > _MOURNING_SECONDS:
                self.close()
                raise WorkerError(
                    f"In {self.name}, {worker} {worker.fate()}. "
                    "To debug it, run the same code without worker processes."
                )

    def _stalled(self, worker: Worker, timeout: float, with_stack: bool) -> StallError:
        message = f"{self.name} timed out after {timeout:g} s waiting for {worker}"
        if with_stack and (stack := worker.stack()):
            message += f", which is at:\n{stack}"
        return StallError(message)

    def _encode(
        self, codec: Codec, value: object, what: str, reopen_files: bool = False
    ) -> list[memoryview]:
        try:
            return codec.encode(value, reopen_files=reopen_files)
        except Exception as error:
            raise WorkerError(
                f"{self.name} cannot send {what} to a worker process: {error}. Create locks, open "
                "files and connections inside the worker, or do this work on a thread."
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


def _stop_workers(workers: list[Worker], lock: contextlib.AbstractContextManager[bool]) -> None:
    with lock:
        stop(workers)
