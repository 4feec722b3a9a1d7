"""Worker processes kept from one epoch to the next: an interpreter costs much to start."""

import threading
import weakref
from collections.abc import Callable
from typing import Any

from feedline.reader.workers.pool import ProcessPool

# Beside a longer pause between epochs, starting again costs little. And a script that has finished
# reading is not left with children.
LINGER_SECONDS = 2.0

_Idle = list[tuple[ProcessPool, threading.Timer]]  # at most one; pop() settles races for it


class Reserve:
    """Lends a pool to one borrower at a time. A borrower that finds it taken gets a new one."""

    def __init__(self) -> None:
        self._idle: _Idle = []
        weakref.finalize(self, _dismiss, self._idle)

    def __reduce__(self) -> tuple[Any, ...]:
        return Reserve, ()

    def borrow(
        self,
        function: Callable[..., Any],
        workers: int,
        name: str,
        *,
        patience: float = 0,
        reload: bool = True,
    ) -> ProcessPool:
        """A pool that runs `function`, or without `reload` the copy that it already has.

        Kept workers get `patience` seconds to finish an abandoned epoch's tasks, or are replaced.
        """
        pool = _claim(self._idle)
        if pool is not None:
            try:
                if len(pool.pids) == workers and pool.settle(patience):
                    if reload:
                        pool.load(function)
                    return pool
            except BaseException:
                pool.close()
                raise
            pool.close()
        return ProcessPool(function, workers, name)

    def give_back(self, pool: ProcessPool, *, persistent: bool = False) -> None:
        """Keep `pool` for LINGER_SECONDS, or if `persistent` for as long as the reserve lasts."""
        if pool.closed:
            return
        self.release()
        timer = threading.Timer(LINGER_SECONDS, _dismiss, [self._idle])
        timer.daemon = True
        self._idle.append((pool, timer))
        if not persistent:
            try:
                timer.start()
            except RuntimeError:  # no thread can start, so do not wait
                self.release()

    def release(self) -> None:
        """End the idle workers now."""
        _dismiss(self._idle)


def _claim(idle: _Idle) -> ProcessPool | None:
    try:
        pool, timer = idle.pop()
    except IndexError:
        return None
    timer.cancel()
    return pool


def _dismiss(idle: _Idle) -> None:
    while (pool := _claim(idle)) is not None:
        pool.close()
