"""The one producer loop: a thread that fills a channel of its own from one pass over a source."""

import atexit
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from feedline.reader.engine.cancellation import abandon_when
from feedline.reader.engine.channel import Channel, Stalled
from feedline.reader.engine.errors import EOFException

T = TypeVar("T")

# A healthy source gets this long to finish its item and clean up; a stuck one is left behind.
_GRACE_SECONDS = 0.25

_running: dict[threading.Thread, Channel[Any]] = {}


class Epoch(Generic[T]):
    """One pass over a source, read ahead on a thread.

    The thread knows only the source and the channel. So dropping the Epoch cancels it, and a
    producer that outlives its epoch can write nowhere but to a dead queue.
    """

    def __init__(self, open_source: Callable[[], Iterable[T]], capacity: int, name: str) -> None:
        self.name = name
        self.channel: Channel[T] = Channel(capacity)
        self._thread = threading.Thread(
            target=_produce, args=(open_source, self.channel), name=f"feedline {name}", daemon=True
        )
        self._thread.start()

    def take(self, timeout: float | None = None) -> T:
        """The next item. After the last, EOFException or the source's own error, every time."""
        try:
            return self.channel.get(timeout)
        except Stalled:
            raise self._timeout_error(timeout) from None

    def wait_for_total(self, total: int, timeout: float | None = None) -> bool:
        """Wait, taking nothing, until `total` items have been made. False if they never will be."""
        try:
            return self.channel.wait_for_total(total, timeout)
        except Stalled:
            raise self._timeout_error(timeout) from None

    def __iter__(self) -> Iterator[T]:
        """The remaining items. Leaving the loop early cancels the epoch."""
        try:
            while True:
                yield self.channel.get()
        except EOFException:
            return
        finally:
            self.cancel()

    def size(self) -> int:
        return len(self.channel)

    def cancel(self) -> None:
        """Drop what was read ahead and stop the producer, which closes the source's iterator."""
        if not self.channel.cancelled:
            self.channel.cancel()
            if self._thread is not threading.current_thread():
                self._thread.join(_GRACE_SECONDS)

    def __del__(self) -> None:
        if hasattr(self, "channel") and not self.channel.closed:
            self.channel.cancel()

    def _timeout_error(self, timeout: float | None) -> TimeoutError:
        frame = sys._current_frames().get(self._thread.ident or 0)
        stack = traceback.extract_stack(frame) if frame else []
        places = [entry for entry in stack if entry.filename != threading.__file__]
        return TimeoutError(
            f"{self.name} produced nothing for {timeout:g} s. Unblock its source, or allow a "
            f"longer timeout. The producer is at:\n{''.join(traceback.format_list(places))}"
        )


def close_iterator(iterator: object) -> None:
    close = getattr(iterator, "close", None)
    if close is not None:
        close()


def _produce(open_source: Callable[[], Iterable[T]], channel: Channel[T]) -> None:
    thread = threading.current_thread()
    _running[thread] = channel
    abandon_when(lambda: channel.cancelled)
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
    for channel in running.values():
        channel.cancel()
    deadline = time.monotonic() + _GRACE_SECONDS
    for thread in running:
        thread.join(max(deadline - time.monotonic(), 0))
