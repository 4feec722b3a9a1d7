"""Lets a wait deep inside a source notice that nobody wants its result any more."""

import threading
from collections.abc import Callable

from feedline.reader.engine.errors import Abandoned

POLL_SECONDS = 0.05

_thread = threading.local()


def abandon_when(cancelled: Callable[[], bool]) -> None:
    """Tie the calling thread's checkpoints to `cancelled`."""
    _thread.cancelled = cancelled


def checkpoint() -> None:
    """Raise Abandoned on a cancelled producer thread. Long waits call it every POLL_SECONDS."""
    cancelled = getattr(_thread, "cancelled", None)
    if cancelled is not None and cancelled():
        raise Abandoned
