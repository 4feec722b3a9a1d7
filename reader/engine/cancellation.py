"""Lets a wait deep inside a source notice that nobody wants its result any more.

Code that waits in a loop calls `checkpoint`. Code that waits on a helper of its own, such as a
worker process, declares it with `relying_on`. Off a producer thread both do nothing.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from feedline.reader.engine.errors import Abandoned

POLL_SECONDS = 0.05


class Helper(NamedTuple):
    stop: Callable[[], object]
    stack: Callable[[], str]


class _Producer(threading.local):
    def __init__(self) -> None:
        self.cancelled: Callable[[], bool] = lambda: False
        self.helpers: list[Helper] = []


_producer = _Producer()


def become_producer(cancelled: Callable[[], bool], helpers: list[Helper]) -> None:
    """Tie the calling thread to its epoch."""
    _producer.cancelled, _producer.helpers = cancelled, helpers


def checkpoint() -> None:
    """Raise Abandoned on a cancelled producer thread. Long waits call it every POLL_SECONDS."""
    if _producer.cancelled():
        raise Abandoned


@contextmanager
def relying_on(stop: Callable[[], object], stack: Callable[[], str]) -> Iterator[None]:
    """Call `stop` on leaving, or from another thread if the epoch is cancelled first.

    Meanwhile the epoch's timeout errors include `stack()`.
    """
    helper, helpers = Helper(stop, stack), _producer.helpers
    helpers.append(helper)
    try:
        checkpoint()
        yield
    finally:
        helpers.remove(helper)
        stop()
