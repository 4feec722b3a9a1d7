"""An epoch over a map-style dataset."""

import copy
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
from feedline.reader.loader.walk import has_state_dict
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
        self._stateful = settings.for_torch and has_state_dict(settings.dataset)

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
        if self._stateful:
            position["datasets"] = copy.deepcopy(self._dataset_states())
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
        if "datasets" in state:
            states = copy.deepcopy(state["datasets"])
            if not self._stateful or len(states) != max(self.settings.workers, 1):
                raise ValueError(
                    f"it has a state_dict for each of {len(states)} copies of the dataset. Keep "
                    "num_workers and the dataset as they were."
                )
            self._load_datasets(states)

    def _dataset_states(self) -> list[Any]:
        return [self.settings.dataset.state_dict()]

    def _load_datasets(self, states: list[Any]) -> None:
        if states[0] is not None:
            self.settings.dataset.load_state_dict(states[0])

    def _is_a_peers(self, state: State) -> bool:
        """Whether another rank saved it, whose batches are not meant to be the same as ours."""
        ours, theirs = self._share(), counts(state.get("share", []))
        if not (ours and theirs) or ours == theirs:
            return False
        return ours[1] == theirs[1] or self.settings.counts_all_ranks


class ParallelMapIterator(MapIterator):
    """Its batches go to the workers in turn, or without `in_order` to the least busy."""

    _calls: ParallelMap[tuple[int, Any]]

    def __init__(self, settings: Settings, sources: OrderSources) -> None:
        super().__init__(settings, sources)
        self._states: list[Any] = [None] * settings.workers  # of each worker's dataset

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
        batch = session.pool.result(ticket, label=_label(chunk))
        if self._stateful:
            batch, self._states[chunk[0][0] % len(self._states)] = batch
        return self._finish(batch)

    def _dataset_states(self) -> list[Any]:
        return self._states

    def _load_datasets(self, states: list[Any]) -> None:
        self._states = states

    def _begin(self) -> WorkerSession:
        settings = self.settings
        loader = BatchLoader(self._fetcher, settings.workers, settings.worker_init)
        fetch = loader.fetch_with_state if self._stateful else loader.fetch
        session = self._session = WorkerSession(settings, fetch)
        unsent = dict(enumerate(self._states)) if self._stateful else None
        self._calls = ParallelMap(
            session.pool,
            self._order.remaining,
            partial(_submit, session.pool, settings, self._seed, unsent),
            _label,
            window=settings.ahead * settings.workers,
            ordered=settings.in_order or self._stateful,  # a state follows all earlier batches
            timeout=settings.timeout,
        )
        session.cleanup.callback(self._calls.close)
        return session


def _choose_fetcher(settings: Settings) -> tuple[Lookup | Gather, Callable[[Any], Any]]:
    """What fetches a batch, and what the consumer then does to it."""
    # A worker_init_fn will look at the worker's dataset, and may change it.
    observed = settings.workers and (settings.worker_init or has_state_dict(settings.dataset))
    only_stacks = settings.batched and not observed
    if only_stacks and settings.from_arrays and (gather := Gather.of(settings.dataset)):
        return gather, settings.from_arrays
    return Lookup(settings.dataset, settings.collate, settings.batched), as_it_is


def _submit(
    pool: ProcessPool, settings: Settings, seed: int, states: dict[int, Any] | None, chunk: _Chunk
) -> int:
    """A dataset's state, if it has them, goes with its worker's first batch."""
    ((number, indices),) = chunk
    in_turn = settings.in_order or states is not None
    worker = number % settings.workers if in_turn else pool.least_busy()
    state = () if states is None else (states.pop(worker, None),)
    return pool.submit(worker, seed, number, indices, *state, worker=worker)


def _label(chunk: _Chunk) -> str:
    return f"batch {chunk[0][0]}"
