"""A loader's worker processes, and what becomes of them between epochs."""

import threading
import weakref
from typing import Any

from feedline.reader.loader.in_worker import Job
from feedline.reader.workers import ProcessPool

# Starting an interpreter costs far more than a fork. So even without persistent_workers, an epoch
# that soon follows another reuses its processes, with new copies of the dataset.
LINGER_SECONDS = 2.0
# How long to let workers finish an abandoned epoch's batches before replacing them.
_PATIENCE_SECONDS = {False: 0.25, True: 5.0}


class Crew:
    """Lends a pool to one iterator at a time. An iterator that finds it taken gets its own."""

    def __init__(self) -> None:
        self._idle: list[ProcessPool] = []  # at most one; pop() settles races with the timer
        self._timer: threading.Timer | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Crew, ()

    def __del__(self) -> None:
        self._cancel_timer()

    def borrow(self, job: Job, workers: int, persistent: bool) -> ProcessPool:
        self._cancel_timer()
        pool = self._take_idle()
        if pool is not None:
            if len(pool.pids) == workers and pool.settle(_PATIENCE_SECONDS[persistent]):
                if not persistent:
                    pool.load(job)
                return pool
            pool.close()
        return ProcessPool(job, workers, "DataLoader")

    def give_back(self, pool: ProcessPool, persistent: bool) -> None:
        self._cancel_timer()
        self._idle = [pool]
        if not persistent:
            self._timer = threading.Timer(LINGER_SECONDS, _dismiss, [weakref.ref(self)])
            self._timer.daemon = True
            try:
                self._timer.start()
            except RuntimeError:  # no thread can start, so do not wait
                pool.close()

    def _take_idle(self) -> ProcessPool | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _cancel_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()


def _dismiss(reference: "weakref.ref[Crew]") -> None:
    if (crew := reference()) and (pool := crew._take_idle()):
        pool.close()
