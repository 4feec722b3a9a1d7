"""Threads that fill a queue, and stopping them together."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from feedline.reader.engine.cancellation import POLL_SECONDS
from feedline.reader.queues.errors import CancelledError, OutOfRangeError
from feedline.reader.queues.queue import FIFOQueue

ErrorTypes = Iterable[type[BaseException]]


class Coordinator:
    """Lets any thread ask all to stop, and carries the error of the first request to `join`."""

    def __init__(self, clean_stop_exception_types: ErrorTypes | None = None) -> None:
        types = clean_stop_exception_types
        self._clean_types = (OutOfRangeError,) if types is None else tuple(types)
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._error: BaseException | None = None
        self._threads: set[threading.Thread] = set()
        self._on_stop: list[Callable[[], object]] = []
        self.joined = False

    def request_stop(self, ex: Any = None) -> None:
        """`ex` is the reason, if there is one: an exception or the tuple from `sys.exc_info()`."""
        error = ex[1] if isinstance(ex, tuple) else ex
        if isinstance(error, self._clean_types):
            error = None
        if not isinstance(error, BaseException | None):
            error = ValueError(f"request_stop takes an exception or sys.exc_info(), not {ex!r}.")
        with self._lock:
            if self.joined and error is not None:
                raise error  # nobody is left to report it to
            if not self._stop.is_set():
                self._error = error
                self._stop.set()
            actions, self._on_stop = self._on_stop, []
        for action in actions:
            action()

    def should_stop(self) -> bool:
        return self._stop.is_set()

    def wait_for_stop(self, timeout: float | None = None) -> bool:
        return self._stop.wait(timeout)

    def clear_stop(self) -> None:
        with self._lock:
            self.joined, self._error = False, None
            self._stop.clear()

    @contextlib.contextmanager
    def stop_on_exception(self) -> Iterator[None]:
        """Turn an exception in the block into a stop request."""
        try:
            yield
        except BaseException as error:
            self.request_stop(error)

    def register_thread(self, thread: threading.Thread) -> None:
        """Have `join` wait for this thread too."""
        with self._lock:
            self._threads.add(thread)

    def _call_on_stop(self, action: Callable[[], object]) -> None:
        with self._lock:
            if not self._stop.is_set():
                self._on_stop.append(action)
                return
        action()

    def join(
        self,
        threads: Iterable[threading.Thread] | None = None,
        stop_grace_period_secs: float = 120,
        ignore_live_threads: bool = False,
    ) -> None:
        """Wait for the threads, then raise the error that stopped them, if any."""
        with self._lock:
            live = [*self._threads.union(threads or ())]
        deadline = None
        while live := [thread for thread in live if thread.is_alive()]:
            if deadline is None and self.should_stop():
                deadline = time.monotonic() + stop_grace_period_secs
            if deadline is not None and time.monotonic() >= deadline:
                break
            live[0].join(POLL_SECONDS)
        with self._lock:
            self.joined = True
            self._threads.clear()
        self.raise_requested_exception()
        if live and not ignore_live_threads:
            raise RuntimeError(
                f"Coordinator stopped with threads still running after {stop_grace_period_secs:g} "
                f"s: {', '.join(thread.name for thread in live)}. Have them check should_stop()."
            )

    def raise_requested_exception(self) -> None:
        if self._error is not None:
            raise self._error


class QueueRunner:
    """Calls each of `enqueue_ops` again and again, on a thread of its own.

    An op ends by raising OutOfRangeError, and the last to end closes the queue. Any other error,
    or a coordinator's stop, closes it at once and cancels the enqueues that are waiting.
    """

    def __init__(
        self,
        queue: FIFOQueue,
        enqueue_ops: Iterable[Callable[[], object]],
        *,
        queue_closed_exception_types: ErrorTypes = (OutOfRangeError,),
    ) -> None:
        self.queue = queue
        self.enqueue_ops = list(enqueue_ops)
        if not self.enqueue_ops or not all(map(callable, self.enqueue_ops)):
            raise ValueError(
                "enqueue_ops must be one or more functions, because queue.enqueue(x) runs at once "
                "and returns no op. Pass, for example, [lambda: queue.enqueue(read())]."
            )
        self.queue_closed_exception_types = tuple(queue_closed_exception_types)
        self.exceptions_raised: list[BaseException] = []  # those with no coordinator to go to
        self._lock = threading.Lock()
        self._running = 0

    @property
    def name(self) -> str:
        return self.queue.name

    def create_threads(
        self,
        sess: object = None,
        coord: Coordinator | None = None,
        daemon: bool = True,
        start: bool = False,
    ) -> list[threading.Thread]:
        """A thread for each op, or none while the last ones still run. `sess` is not needed."""
        if isinstance(sess, Coordinator):
            raise TypeError("The first argument is TensorFlow's session. Pass coord=... by name.")
        with self._lock:
            if self._running:
                return []
            self._running, self.exceptions_raised = len(self.enqueue_ops), []
        threads = [
            threading.Thread(
                None, self._run, f"{self.name} runner {at}", (op, coord), daemon=daemon
            )
            for at, op in enumerate(self.enqueue_ops)
        ]
        if coord is not None:
            coord._call_on_stop(partial(self.queue.close, cancel_pending_enqueues=True))
        for thread in threads:
            if coord is not None:
                coord.register_thread(thread)
            if start:
                thread.start()
        return threads

    def _run(self, op: Callable[[], object], coord: Coordinator | None) -> None:
        try:
            while coord is None or not coord.should_stop():
                op()
        except self.queue_closed_exception_types:
            pass
        except StopIteration as error:  # raised again in a consumer, it would pass for the end
            failure = RuntimeError(
                f"An op of the runner of {self.name!r} raised StopIteration. If that ends its "
                "input, add StopIteration to queue_closed_exception_types."
            )
            failure.__cause__ = error
            self._report(failure, coord)
        except BaseException as error:
            self._report(error, coord)
        finally:
            with self._lock:
                self._running -= 1
                if not self._running:
                    self.queue.close()

    def _report(self, error: BaseException, coord: Coordinator | None) -> None:
        cancelled = isinstance(error, CancelledError) and self.queue.is_closed()
        if not cancelled:
            self.queue._note_failure(error, reported=coord is not None)
        if coord is None:
            self.exceptions_raised.append(error)
            if not cancelled:
                self.queue.close(cancel_pending_enqueues=True)
        elif not (cancelled and coord.should_stop()):
            coord.request_stop(error)
