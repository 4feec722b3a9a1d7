"""An epoch over a map-style dataset."""

from collections.abc import Callable
from functools import partial
from typing import Any

from feedline.reader.loader.fetch import Gather, Lookup
from feedline.reader.loader.in_worker import BatchLoader
from feedline.reader.loader.iterator import LoaderIterator, counts
from feedline.reader.loader.order import BatchOrder
from feedline.reader.loader.seeding import OrderSources
from feedline.reader.loader.session import WorkerSession
from feedline.reader.loader.settings import Settings, as_it_is
from feedline.reader.resumable import State
from feedline.reader.workers import ParallelMap, ProcessPool, StallError

_Chunk = list[tuple[int, Any]]  # of one batch: its number and its indices


class MapIterator(LoaderIterator):
    """Loaded by the caller."""

    def __init__(self, settings: Settings, sources: OrderSources) -> None:
        super().__init__(settings, sources)
        self._fetcher, self._finish = _choose_fetcher(settings)
        self._order = BatchOrder(settings.sampler)
        self._taken = 0  # every batch before this one has been handed out
        self._early: set[int] = set()  # and so have these after it, under in_order=False

    def _next_batch(self) -> Any:
        number, indices = next(self._order.remaining)
        if self._early:
            self._mark_taken(number)
        else:
            self._taken = number + 1
        return self._finish(self._fetcher.fetch(indices))

    def _mark_taken(self, number: int) -> None:
        self._early.add(number)
        while self._taken in self._early:
            self._early.remove(self._taken)
            self._taken += 1

    def _share(self) -> list[int] | None:
        sampler = self.settings.inner_sampler
        share = [getattr(sampler, name, None) for name in ("rank", "num_replicas")]
        return None if None in share else list(map(int, share))  # type: ignore[arg-type]

    def _position(self) -> State:
        checksum = self._order.checksum(self._taken)
        position = {"taken": self._taken, "early": sorted(self._early), "checksum": checksum}
        return position | {"share": share} if checksum and (share := self._share()) else position

    def _seek(self, state: State) -> None:
        (self._taken,), self._early = counts([state["taken"]]), set(counts(state["early"]))
        if self._early and min(self._early) <= self._taken:
            raise ValueError(f"batch {min(self._early)} is not ahead of batch {self._taken}.")
        self._order = BatchOrder(self.settings.sampler)
        self._order.skip(self._taken, frozenset(self._early))
        if self._order.checksum(self._taken) != state["checksum"] and not self._is_a_peers(state):
            raise ValueError(
                "the sampler gives another order than it did. Derive its order from a seed and "
                "set_epoch(), or from a `generator`."
            )

    def _is_a_peers(self, state: State) -> bool:
        """Whether another rank saved it, whose batches are not meant to be the same as ours."""
        ours, theirs = self._share(), counts(state.get("share", []))
        if not (ours and theirs) or ours == theirs:
            return False
        return ours[1] == theirs[1] or self.settings.counts_all_ranks


class ParallelMapIterator(MapIterator):
    """Its batches go to the workers in turn, or without `in_order` to the least busy."""

    _calls: ParallelMap[tuple[int, Any]]

    def _next_batch(self) -> Any:
        session = self._session or self._begin()
        try:
            finished = self._calls.next_finished()
        except StallError:
            session.stalled = True
            raise
        session.stalled = False
        if finished is None:
            raise StopIteration
        ticket, chunk = finished
        self._mark_taken(chunk[0][0])
        return self._finish(session.pool.result(ticket, label=_label(chunk)))

    def _begin(self) -> WorkerSession:
        settings = self.settings
        loader = BatchLoader(self._fetcher, settings.workers, settings.worker_init)
        session = self._session = WorkerSession(settings, loader.fetch)
        self._calls = ParallelMap(
            session.pool,
            self._order.remaining,
            partial(_submit, session.pool, settings, self._seed),
            _label,
            window=settings.ahead * settings.workers,
            ordered=settings.in_order,
            timeout=settings.timeout,
        )
        session.cleanup.callback(self._calls.close)
        return session


def _choose_fetcher(settings: Settings) -> tuple[Lookup | Gather, Callable[[Any], Any]]:
    """What fetches a batch, and what the consumer then does to it."""
    # A worker_init_fn will look at the worker's dataset, and may change it.
    observed = settings.workers and settings.worker_init is not None
    only_stacks = settings.batched and not observed
    if only_stacks and settings.from_arrays and (gather := Gather.of(settings.dataset)):
        return gather, settings.from_arrays
    return Lookup(settings.dataset, settings.collate, settings.batched), as_it_is


def _submit(pool: ProcessPool, settings: Settings, seed: int, chunk: _Chunk) -> int:
    ((number, indices),) = chunk
    worker = number % settings.workers if settings.in_order else pool.least_busy()
    return pool.submit(worker, seed, number, indices, worker=worker)


def _label(chunk: _Chunk) -> str:
    return f"batch {chunk[0][0]}"
