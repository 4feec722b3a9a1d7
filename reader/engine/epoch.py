"""The one producer loop: a thread that fills a channel of its own from one pass over a source."""

import atexit
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from feedline.reader.engine import forks
from feedline.reader.engine.cancellation import Helper, become_producer, relying_on
from feedline.reader.engine.channel import Channel, Stalled
from feedline.reader.engine.errors import EOFException

T = TypeVar("T")

# A healthy source gets this long to finish its item and clean up; a stuck one is left behind.
_GRACE_SECONDS = 0.25

_PLUMBING = threading.__file__, os.path.dirname(__file__)  # left out of the stacks that users see

_running: dict[threading.Thread, tuple[Channel[Any], list[Helper]]] = {}
if hasattr(os, "register_at_fork"):  # a forked child must not stop its parent's helpers at exit
    os.register_at_fork(after_in_child=_running.clear)


class Epoch(Generic[T]):
    """One pass over a source, read ahead on a thread.

    The thread knows only the source and the channel. So dropping the Epoch cancels it, and a
    producer that outlives its epoch can write nowhere but to a dead queue. With no source there
    is no thread, and the owner fills the channel.
    """

    def __init__(
        self, open_source: Callable[[], Iterable[T]] | None, capacity: int, name: str
    ) -> None:
        self.name = name
        self._helpers: list[Helper] = []
        self.channel: Channel[T] = Channel(capacity)
        self._thread = threading.Thread(
            target=_produce,
            args=(open_source, self.channel, self._helpers),
            name=f"feedline {name}",
            daemon=True,
        )
        if open_source is not None:
            self._thread.start()
        forks.watch(self)

    def take(self, timeout: float | None = None) -> T:
        """The next item. After the last, EOFException or the source's own error, every time."""
        try:
            return self.channel.get(timeout)
        except Stalled:
            if self.channel.failed:  # a wait inside the source timed out, not this one
                raise
            raise self._timeout_error(timeout) from None

    def wait_for_total(self, total: int, timeout: float | None = None) -> bool:
        """Wait, taking nothing, until `total` items have been made. False if they never will be."""
        try:
            return self.channel.wait_for_total(total, timeout)
        except Stalled:
            raise self._timeout_error(timeout) from None

    def __iter__(self) -> Iterator[T]:
        """The remaining items. Leaving the loop early cancels the epoch."""
        with relying_on(self.cancel, self.stack):
            try:
                while True:
                    yield self.channel.get()
            except EOFException:
                if self.channel.failed:
                    raise

    def size(self) -> int:
        return len(self.channel)

    def cancel(self, wait: bool = True) -> None:
        """Drop what was read ahead and stop the producer, which closes the source's iterator."""
        if not self.channel.cancelled:
            _cancel(self.channel, self._helpers)
            is_another = self._thread.ident not in (None, threading.get_ident())
            if wait and is_another and not sys.is_finalizing():
                self._thread.join(_GRACE_SECONDS)

    def __del__(self) -> None:
        if hasattr(self, "channel"):
            self.cancel(wait=False)

    def stack(self) -> str:
        """Where the producer is at this moment, and then whatever it is waiting for."""
        frame = sys._current_frames().get(self._thread.ident or 0)
        entries = traceback.extract_stack(frame) if frame else []
        own = traceback.format_list([e for e in entries if not e.filename.startswith(_PLUMBING)])
        stacks = ["".join(own), *(helper.stack() for helper in tuple(self._helpers))]
        return "It waits for a helper at:\n".join(stack.rstrip() + "\n" for stack in stacks)

    def _after_fork(self) -> None:
        self._helpers = []
        if not self.channel.cancelled:
            fix = "Fork before it starts, or start it anew here: for a reader, reset() and start()"
            self.channel.fail_now(forks.inherited_error(self.name, fix))

    def _timeout_error(self, timeout: float | None) -> TimeoutError:
        return TimeoutError(
            f"{self.name} produced nothing for {timeout:g} s. Unblock its source, or allow a "
            f"longer timeout. The producer is at:\n{self.stack()}"
        )


def close_iterator(iterator: object) -> None:
    close = getattr(iterator, "close", None)
    if close is not None:
        close()


def _cancel(channel: Channel[T], helpers: list[Helper]) -> None:
    channel.cancel()
    for helper in tuple(helpers):
        helper.stop()


def _produce(
    open_source: Callable[[], Iterable[T]], channel: Channel[T], helpers: list[Helper]
) -> None:
    thread = threading.current_thread()
    _running[thread] = channel, helpers
    become_producer(lambda: channel.cancelled, helpers)
    try:
        _fill(channel, iter(open_source()))
    except (StopIteration, SystemExit) as error:
        # In the consumer these would pass for the end of the data, or of the program.
        failure = RuntimeError(f"The source raised {error!r} before the end of its data.")
        failure.__cause__ = error
        channel.close(failure)
    except BaseException as error:
        channel.close(error)
    else:
        channel.close()
    finally:
        del _running[thread]


def _fill(channel: Channel[T], items: Iterator[T]) -> None:
    put = channel.put
    try:
        for item in items:
            if not put(item):
                break
            del item  # or its buffer could not be recycled while the next is being made
    finally:
        close_iterator(items)


@atexit.register
def _stop_producers() -> None:
    """A daemon thread that the exit catches inside a C++ library aborts the whole process."""
    running = _running.copy()
    for channel, helpers in running.values():
        _cancel(channel, helpers)
    deadline = time.monotonic() + _GRACE_SECONDS
    for thread in running:
        thread.join(max(deadline - time.monotonic(), 0))
