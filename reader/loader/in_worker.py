"""What a DataLoader does inside each of its worker processes."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from feedline.reader.imports import when_imported
from feedline.reader.loader.fetch import Gather, Lookup
from feedline.reader.loader.walk import Batching, Walk
from feedline.reader.workers import GlobalSeeds

_info: "WorkerInfo | None" = None
_asked = False


@dataclass(frozen=True)
class WorkerInfo:
    """A worker's number, how many there are, its seed and its own copy of the dataset."""

    id: int
    num_workers: int
    seed: int
    dataset: Any

    def __getattribute__(self, name: str) -> Any:
        global _asked
        _asked = True  # torch's get_worker_info() hands this object out without telling us
        return object.__getattribute__(self, name)


def get_worker_info() -> WorkerInfo | None:
    """The calling DataLoader worker's `id`, `num_workers`, `seed` and `dataset`; else None."""
    global _asked
    _asked = True
    return _info


class BatchLoader:
    """A worker's copy of the loading. Every call names the worker, and its epoch's `seed`."""

    def __init__(
        self, source: Lookup | Gather | Batching, workers: int, init: Callable[[int], object] | None
    ) -> None:
        self._source: Any = source
        self._workers = workers
        self._init = init
        self._ready = False

    def fetch(self, worker: int, seed: int, number: int, indices: Any) -> Any:
        """One batch of a map-style dataset."""
        self._seed(worker, seed, number)  # by batch, so neither worker count nor resuming matters
        return self._source.fetch(indices)

    def fetch_with_state(
        self, worker: int, seed: int, number: int, indices: Any, state: Any
    ) -> tuple[Any, Any]:
        """Likewise, with the dataset's `state_dict` after it. It first loads `state`, if any."""
        self._seed(worker, seed, number)
        if state is not None:
            self._source.dataset.load_state_dict(state)
        return self._source.fetch(indices), self._source.dataset.state_dict()

    def walk(self, worker: int, seed: int, start: int, state: Any) -> Iterator["Walked"]:
        """This worker's batches of an iterable dataset."""
        self._seed(worker, seed, worker)
        return _Reporting(Walk(self._source, start, state))

    def _seed(self, worker: int, seed: int, stream: int) -> None:
        if not self._ready:
            self._start(worker, seed)
        if self._init is None:  # else its seeding stands
            _reseed(seed, stream)

    def _start(self, worker: int, seed: int) -> None:
        global _info, _asked
        _info = WorkerInfo(worker, self._workers, seed + worker, self._source.dataset)
        _asked = False
        when_imported("torch.utils.data._utils.worker", _inform_torch)
        _reseed(seed + worker, 0)
        if self._init is not None:
            self._init(worker)
        self._ready = True


class Walked(NamedTuple):
    batch: Any
    state: dict[str, Any] | None  # the dataset's own, after the batch
    asked: bool  # which worker it is in


class _Reporting(Iterator[Walked]):
    """Not a generator, which one bad batch would end."""

    def __init__(self, walk: Walk) -> None:
        self._walk = walk
        self.close = walk.close

    def __next__(self) -> Walked:
        return Walked(next(self._walk), self._walk.get_state(), _asked)


def _reseed(seed: int, stream: int) -> None:
    mixed = seed + stream * 0x9E3779B97F4A7C15 & 2**64 - 1  # distinct in the low 32 bits too
    # With the same words as `random`, NumPy's same algorithm would give the same draws.
    GlobalSeeds(mixed, [*divmod(mixed, 2**32), 1]).apply()


def _inform_torch() -> None:
    vars(sys.modules["torch.utils.data._utils.worker"])["_worker_info"] = _info
