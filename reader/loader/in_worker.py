"""What a DataLoader does inside each of its worker processes."""

import random
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from feedline.reader.imports import when_imported
from feedline.reader.loader.fetch import Gather, Lookup, Walk

_info: "WorkerInfo | None" = None
_asked = False
_seed = 0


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


class Job:
    """A worker's copy of the loading. Each call fetches a batch for one epoch's `seed`."""

    def __init__(
        self, fetcher: Lookup | Gather | Walk, workers: int, init: Callable[[int], object] | None
    ) -> None:
        self._fetcher = fetcher
        self._workers = workers
        self._init = init
        self._ready = False
        self._turn: int | None = None

    def __call__(self, worker: int, turn: int, seed: int, number: int, indices: Any) -> Any:
        """`turn` changes whenever an iterator takes over the workers."""
        if not self._ready:
            self._start(worker, seed)
        fetcher, new_turn, self._turn = self._fetcher, turn != self._turn, turn
        if not isinstance(fetcher, Walk):
            if self._init is None:  # else its seeding stands
                _reseed(seed, number)  # by batch, so neither worker count nor resuming matters
            return fetcher.fetch(indices)
        if new_turn:
            fetcher.rewind()
            if self._init is None:
                _reseed(seed, worker)
        return fetcher.fetch(number), _asked

    def _start(self, worker: int, seed: int) -> None:
        global _info, _asked
        _info = WorkerInfo(worker, self._workers, seed + worker, self._fetcher.dataset)
        _asked = False
        when_imported("torch.utils.data._utils.worker", _inform_torch)
        _reseed(seed + worker, 0)
        if self._init is not None:
            self._init(worker)
        self._ready = True


def _reseed(seed: int, stream: int) -> None:
    """Seed the global generators. Importing one only to seed it would slow every start."""
    global _seed
    _seed = seed + stream * 0x9E3779B97F4A7C15 & 2**64 - 1  # distinct in the low 32 bits too
    random.seed(_seed)
    when_imported("numpy.random", _seed_numpy)
    when_imported("torch", _seed_torch)


def _seed_numpy() -> None:
    # With the same words as `random`, the same algorithm would give the same draws.
    sys.modules["numpy.random"].seed([*divmod(_seed, 2**32), 1])


def _seed_torch() -> None:
    sys.modules["torch"].default_generator.manual_seed(_seed)


def _inform_torch() -> None:
    vars(sys.modules["torch.utils.data._utils.worker"])["_worker_info"] = _info
