"""A lock to wait under, which a Ctrl-C cannot leave in the wrong state."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

_RLock: Any = type(threading.RLock())


class Monitor(_RLock):  # type: ignore[misc]
    """Used as a threading.Condition is, but only a thread that holds it exactly once may wait.

    That class enters, leaves and waits in Python, so an interrupt can come between a change to its
    lock and the `try` that would undo it. Here `with` is the C lock's own.
    """

    def __init__(self) -> None:
        self._sleepers: set[SimpleQueue[None]] = set()

    def wait(self, seconds: float) -> None:
        sleeper: SimpleQueue[None] = SimpleQueue()
        held_once = 1, threading.get_ident()
        self._sleepers.add(sleeper)
        try:
            self.release()
            with suppress(Empty):
                sleeper.get(timeout=seconds)
        finally:
            self._acquire_restore(held_once)  # unlike acquire(), no signal cuts this short
            self._sleepers.discard(sleeper)

    def wait_for(self, holds: Callable[[], object], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not holds() and (left := deadline - time.monotonic()) > 0:
            self.wait(left)

    def notify_all(self) -> None:
        if self._sleepers:
            for sleeper in self._sleepers:
                sleeper.put(None)
            self._sleepers.clear()
