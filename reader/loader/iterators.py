"""One epoch of a DataLoader, and its position.

A position is the randomness that the epoch began with and a count of the batches handed out, so
read-ahead never shows in it. Nothing is loaded before the first `next`, which lets `set_state`
skip consumed batches without reading them.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from time import perf_counter
from typing import TYPE_CHECKING, Any

from feedline.reader.loader.fetch import Walk, map_fetcher
from feedline.reader.loader.order import Order, describe
from feedline.reader.loader.seeding import sources_of_order
from feedline.reader.loader.shift import Shift
from feedline.reader.telemetry import timeline
from feedline.reader.telemetry.stats import Stats
from feedline.reader.telemetry.timings import Gauges, Timings

if TYPE_CHECKING:
    from feedline.reader.loader.loader import DataLoader

State = dict[str, Any]

STATE_VERSION = 1


class LoaderIterator(Iterator[Any], ABC):
    def __init__(self, loader: "DataLoader") -> None:
        self._loader = loader
        self._shift: Shift | None = None
        self._description = describe(loader)
        self._sources = sources_of_order(loader._seeds, loader._index_sampler)
        self._randomness = [source.save() for source in self._sources]
        self._seed = loader._seeds.draw()
        self._title = f"DataLoader {type(loader.dataset).__name__}"
        self._timings = _new_timings(loader.num_workers)
        loader._latest = self._timings

    def __next__(self) -> Any:
        began = perf_counter()
        try:
            batch = self._next_batch()
        finally:
            self._count_wait(began, perf_counter())
        self._timings.elements += 1
        return batch

    def __len__(self) -> int:
        return len(self._loader)

    def get_state(self) -> State:
        """The position after the last batch handed out, as plain JSON data."""
        return {
            "version": STATE_VERSION,
            "loader": self._description,
            "randomness": self._randomness.copy(),
            "seed": self._seed,
            **self._position(),
        }

    def set_state(self, state: State) -> None:
        """Continue from `state`. The loader's later epochs follow on from it too."""
        before = self.get_state()
        if (
            not isinstance(state, dict)
            or state.get("version") != STATE_VERSION
            or "loader" not in state
        ):
            raise ValueError(f"This is not a DataLoader state of version {STATE_VERSION}.")
        if state["loader"] != self._description:
            raise ValueError(
                f"This state is of a DataLoader with {state['loader']}, but this one has "
                f"{self._description}. Build the loader as it was, or start the epoch afresh."
            )
        self.close()
        try:
            self._restore(state)
        except Exception as error:
            self._restore(before)
            raise ValueError(f"This DataLoader cannot resume from the state: {error}") from error

    def stats(self) -> Stats:
        """Where the time of this epoch has gone so far."""
        return self._timings.stats()

    def close(self) -> None:
        """Stop loading ahead and give the workers back. Dropping the iterator does this too."""
        shift, self._shift = self._shift, None
        if shift is not None:
            shift.end()

    def _count_wait(self, began: float, ended: float) -> None:
        timings = self._timings
        timings.began, timings.ended = timings.began or began, ended
        timings.waiting.seconds += ended - began
        if watching := timeline.active:
            watching.follow((self._title, self._description), self._title, timings.stats)
            watching.add("input", self._title, began, ended)

    def _restore(self, state: State) -> None:
        for source, saved in zip(self._sources, state["randomness"], strict=True):
            source.restore(saved)
        self._randomness, self._seed = list(state["randomness"]), self._loader._seeds.draw()
        if self._seed != state["seed"]:
            raise ValueError("it was saved with another kind of generator.")
        self._seek(state)

    @abstractmethod
    def _next_batch(self) -> Any: ...

    @abstractmethod
    def _position(self) -> State: ...

    @abstractmethod
    def _seek(self, state: State) -> None: ...


class MapIterator(LoaderIterator):
    """A map-style dataset, loaded by the caller."""

    def __init__(self, loader: "DataLoader") -> None:
        super().__init__(loader)
        self._fetcher = map_fetcher(
            loader.dataset,
            loader.collate_fn,
            batched=loader.batch_sampler is not None,
            observed=loader.num_workers > 0 and loader.worker_init_fn is not None,
        )
        self._order = Order(loader._index_sampler)
        self._taken = 0  # every batch before this one has been handed out
        self._early: set[int] = set()  # and so have these after it, under in_order=False

    def _next_batch(self) -> Any:
        number, indices = next(self._order.remaining)
        if self._early:
            self._mark_taken(number)
        else:
            self._taken = number + 1
        return self._fetcher.fetch(indices)

    def close(self) -> None:
        super().close()
        self._order.remaining = iter(())

    def _mark_taken(self, number: int) -> None:
        self._early.add(number)
        while self._taken in self._early:
            self._early.remove(self._taken)
            self._taken += 1

    def _position(self) -> State:
        checksum = self._order.checksum(self._taken)
        return {"taken": self._taken, "early": sorted(self._early), "checksum": checksum}

    def _seek(self, state: State) -> None:
        self._taken, self._early = _count(state["taken"]), set(map(_count, state["early"]))
        self._order = Order(self._loader._index_sampler)
        self._order.skip(self._taken, frozenset(self._early))
        if self._order.checksum(self._taken) != state["checksum"]:
            raise ValueError(
                "the sampler gives another order than it did. Derive its order from a seed and "
                "set_epoch(), or from a `generator`."
            )


class ParallelMapIterator(MapIterator):
    """A map-style dataset, whose batches go to the workers in turn."""

    def _next_batch(self) -> Any:
        if self._shift is None:
            self._shift = Shift(self._loader, self._fetcher, self._seed)
        shift = self._shift
        if not shift.pending:
            self._submit(shift)
        if not shift.pending:
            shift.end()
            raise self._order.failure or StopIteration
        ticket, _, number = shift.next_ready()
        self._mark_taken(number)
        self._submit(shift)
        return shift.result(ticket, f"batch {number}")

    def _submit(self, shift: Shift) -> None:
        loader = self._loader
        room = shift.depth * loader.num_workers - len(shift.pending)
        for number, indices in self._order.draw(room):
            worker = number % loader.num_workers if loader.in_order else shift.least_busy()
            shift.submit(worker, number, indices)


class WalkIterator(LoaderIterator):
    """An iterable dataset, loaded by the caller. Resuming reads it again up to the position."""

    def __init__(self, loader: "DataLoader") -> None:
        super().__init__(loader)
        self._walk = Walk(loader.dataset, loader.collate_fn, loader.batch_size, loader.drop_last)
        self._taken = [0] * max(loader.num_workers, 1)  # batches from each copy of the dataset
        self._closed = False

    def _next_batch(self) -> Any:
        if self._closed:
            raise StopIteration
        self._taken[0] += 1  # a batch that fails has had its turn too
        for batch in self._walk.fetch(self._taken[0] - 1):
            return batch
        self._taken[0] -= 1
        raise StopIteration

    def close(self) -> None:
        super().close()
        self._walk.rewind()
        self._closed = True

    def _position(self) -> State:
        return {"taken": self._taken.copy()}

    def _seek(self, state: State) -> None:
        taken = list(map(_count, state["taken"]))
        if len(taken) != len(self._taken):
            raise ValueError(
                f"an iterable dataset's batches depend on num_workers, which was {len(taken)}."
            )
        self._taken, self._closed = taken, False


class ParallelWalkIterator(WalkIterator):
    """An iterable dataset of which each worker has a copy. They take turns until all are spent."""

    def _next_batch(self) -> Any:
        if self._closed:
            raise StopIteration
        shift = self._shift or self._begin()
        while shift.pending:
            ticket, worker, number = shift.next_ready()
            self._taken[worker] += 1
            shift.submit(worker, number + shift.depth)
            found, asked = shift.result(ticket, f"batch {number}")
            if found:
                if not asked and len(self._taken) > 1:
                    self._loader._warn_of_duplicates()
                return found[0]
            self._taken[worker] -= 1
            shift.dismiss(worker)
        shift.end()
        raise StopIteration

    def _begin(self) -> Shift:
        shift = Shift(self._loader, self._walk, self._seed)
        for worker, taken in enumerate(self._taken):
            for number in range(taken, taken + shift.depth):
                shift.submit(worker, number)
        self._shift = shift
        return shift


def _new_timings(workers: int) -> Timings:
    if workers:
        loading = Gauges("the workers", f"try more than num_workers={workers}")
    else:
        loading = Gauges("the dataset and collate_fn", "try num_workers")
    return Timings([loading], waiting=loading)


def _count(value: Any) -> int:
    if type(value) is not int or value < 0:
        raise ValueError(f"{value!r} is not a count of batches.")
    return value
