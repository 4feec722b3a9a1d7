"""The batches that one iterator has in flight on a loader's workers."""

import itertools
import sys
from collections import Counter
from typing import TYPE_CHECKING, Any

from feedline.reader.loader.fetch import Gather, Lookup, Walk
from feedline.reader.loader.in_worker import Job
from feedline.reader.workers import ProcessPool, StallError

if TYPE_CHECKING:
    from feedline.reader.loader.loader import DataLoader

# How long to let workers finish an abandoned epoch's batches before replacing them.
_PATIENCE_SECONDS, _PERSISTENT_PATIENCE_SECONDS = 0.25, 5.0

_turns = itertools.count()


class Shift:
    """Borrows the workers at its first task, and gives them back when it ends or is dropped."""

    def __init__(self, loader: "DataLoader", fetcher: Lookup | Gather | Walk, seed: int) -> None:
        self.depth = loader.prefetch_factor or 1  # batches in flight for each worker
        self.pending: dict[int, tuple[int, int]] = {}  # by ticket: the batch's number and worker
        self._loader = loader
        self._job = Job(fetcher, loader.num_workers, loader.worker_init_fn)
        self._epoch = next(_turns), seed
        self._pool: ProcessPool | None = None
        self._stalled = False

    def __del__(self) -> None:
        if not sys.is_finalizing():
            self.end()

    @property
    def pool(self) -> ProcessPool:
        if self._pool is None:
            loader = self._loader
            persistent = loader.persistent_workers
            self._pool = loader._reserve.borrow(
                self._job,
                loader.num_workers,
                "DataLoader",
                patience=_PERSISTENT_PATIENCE_SECONDS if persistent else _PATIENCE_SECONDS,
                reload=not persistent,
            )
        return self._pool

    def submit(self, worker: int, number: int, indices: Any = None) -> None:
        ticket = self.pool.submit(worker, *self._epoch, number, indices, worker=worker)
        self.pending[ticket] = number, worker

    def least_busy(self) -> int:
        load = Counter(worker for _, worker in self.pending.values())
        return min(range(self._loader.num_workers), key=load.__getitem__)

    def next_ready(self) -> tuple[int, int, int]:
        """Wait for the next batch, and return its ticket, worker and number."""
        pending = self.pending
        due = [min(pending, key=pending.__getitem__)] if self._loader.in_order else pending
        try:
            ticket = self.pool.wait(due, self._loader.timeout or None)
        except StallError:
            self._stalled = True
            raise
        self._stalled = False
        number, worker = pending.pop(ticket)
        return ticket, worker, number

    def result(self, ticket: int, label: str) -> Any:
        return self.pool.result(ticket, label=label)

    def dismiss(self, worker: int) -> None:
        """Want nothing more from this worker."""
        for ticket in [ticket for ticket, (_, owner) in self.pending.items() if owner == worker]:
            del self.pending[ticket]
            self.pool.discard(ticket)

    def end(self) -> None:
        pool, self._pool = self._pool, None
        if pool is None:
            return
        while self.pending:
            pool.discard(self.pending.popitem()[0])
        if self._stalled:
            pool.close()
        self._loader._reserve.give_back(pool, persistent=self._loader.persistent_workers)
