"""Moves the bytes between a parent and its workers, and notices those that die."""

import contextlib
import select
import socket
import time

from feedline.reader.engine import forks
from feedline.reader.engine.monitor import Monitor
from feedline.reader.workers.child import SLOW_TO_START
from feedline.reader.workers.process import Worker, stop


class Connections:
    """The parent's ends, served with no thread of their own.

    The sockets never block, and whoever waits for a result moves the bytes in both directions, so
    neither side can wait for the other to read.
    """

    def __init__(self) -> None:
        self.workers: list[Worker] = []
        self.owners: dict[int, Worker] = {}  # of the tickets whose result is still wanted
        self.answers: dict[int, list[memoryview]] = {}
        self.closed = False
        self.slow_to_start = False  # a worker has imported a library that takes seconds
        self.lock = Monitor()
        self._polling = False
        forks.watch(self)

    def exchange(self, seconds: float) -> None:
        """Wait until a socket is ready, and move what can be moved. Hold the lock once to call it.

        One thread polls at a time, since it may read another's answer. The others wait for it.
        """
        if self._polling:
            self.lock.wait(seconds)
            return
        poller, polled = select.poll(), {}
        for worker in self.workers:
            if (descriptor := worker.link.socket.fileno()) >= 0:
                polled[descriptor] = worker
                writing = select.POLLOUT if worker.link.unsent else 0
                poller.register(descriptor, select.POLLIN | writing)
        try:
            self._polling = True
            self.lock.release()
            events = poller.poll(seconds * 1000)
        finally:
            try:
                self.lock.acquire()
            finally:
                self._polling = False
            self.lock.notify_all()
        if self.closed:
            return
        try:
            for descriptor, event in events:
                self._serve(polled[descriptor], event)
        except BaseException:  # Ctrl-C, say: half a message may be lost, so nothing can follow
            self.close()
            raise
        if seconds and not events:
            self._cut_off_the_dead()

    def close(self) -> None:
        with self.lock:
            if not self.closed:
                self.closed = True
                self.answers.clear()
                stop(self.workers)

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
        for ticket, parts, _ in answers:
            worker.loaded_at = worker.loaded_at or time.monotonic()
            worker.tickets.discard(ticket)
            if ticket in self.owners:
                self.answers[ticket] = parts
            elif ticket == SLOW_TO_START:
                self.slow_to_start = True

    def _cut_off_the_dead(self) -> None:
        """A process that a worker forked holds its socket open, and so hides its death."""
        for worker in self.workers:
            if worker.died_at is None and worker.process.poll() is not None:
                with contextlib.suppress(OSError):
                    worker.link.socket.shutdown(socket.SHUT_RDWR)

    def _after_fork(self) -> None:
        """The child must not hold the lifelines, or workers would outlive their parent."""
        self.lock = Monitor()
        self.closed = True
        for worker in self.workers:
            worker.release()
            worker.process.returncode = 0  # not ours to signal or wait for
