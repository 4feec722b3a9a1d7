"""All that an epoch needs to know of its loader."""

from collections.abc import Callable, Sized
from dataclasses import dataclass, field
from typing import Any

from feedline.reader.loader.collate import default_collate
from feedline.reader.loader.interop import torch_base
from feedline.reader.loader.samplers import DistributedSampler, count_batches
from feedline.reader.telemetry.stats import Stats
from feedline.reader.telemetry.timings import Timings
from feedline.reader.workers import IdleWorkers


def as_it_is(batch: Any) -> Any:
    return batch


@dataclass
class Kept:
    """What a loader keeps from one epoch to the next."""

    idle: IdleWorkers = field(default_factory=IdleWorkers)
    timings: Timings | None = None
    warned: bool = False

    def stats(self) -> Stats:
        return self.timings.stats() if self.timings else Stats()


class Settings:
    """A copy of the attributes that feedline's DataLoader and torch's have in common."""

    def __init__(self, loader: Any, kept: Kept, iterable: bool, for_torch: bool = False) -> None:
        self.kept = kept
        self.for_torch = for_torch  # batches are tensors, and torchdata's protocol is followed
        self.dataset = loader.dataset
        self.collate: Callable[[Any], Any] = loader.collate_fn
        # If `collate` only stacks: what makes its result from arrays that are stacked already.
        self.from_arrays: Callable[[Any], Any] | None = None
        if self.collate is default_collate:
            self.from_arrays = as_it_is
        self.deliver: Callable[[Any], Any] | None = None  # the consumer's last step on a batch
        self.batch_size: int | None = loader.batch_size
        self.drop_last: bool = loader.drop_last
        self.batched = loader.batch_sampler is not None
        # What gives each step its index or indices. An iterable dataset has none.
        sampler = loader.batch_sampler if self.batched else loader.sampler
        self.sampler: Any = None if iterable else sampler
        self.workers: int = loader.num_workers
        self.ahead: int = loader.prefetch_factor or 2  # batches in flight for each worker
        self.persistent: bool = loader.persistent_workers
        self.timeout: float | None = loader.timeout or None
        self.in_order: bool = getattr(loader, "in_order", True)
        self.worker_init: Callable[[int], object] | None = loader.worker_init_fn

    def count_batches(self) -> int:
        if self.sampler is not None:
            return len(self.sampler)
        return count_batches(self.dataset, self.batch_size or 1, self.drop_last)

    @property
    def inner_sampler(self) -> Any:
        """The one that gives single indices, if a batch sampler shows it."""
        return getattr(self.sampler, "sampler", self.sampler) if self.batched else self.sampler

    @property
    def counts_all_ranks(self) -> bool:
        """Whether a position suits any number of ranks that keeps the global batch size."""
        sampler = self.inner_sampler
        if self.for_torch and torch_base(sampler, "DistributedSampler"):
            return True
        return isinstance(sampler, DistributedSampler)

    def describe(self) -> str:
        """What must be equal for a position to mean the same. Workers and ranks need not be."""
        batcher = self.sampler if self.batched and self.sampler is not None else self
        sampler, size, replicas = self.inner_sampler, getattr(batcher, "batch_size", None), 1
        sized = sampler is not None and isinstance(self.dataset, Sized)
        facts = [f"{len(self.dataset)} samples" if sized else "a stream"]
        if sampler is not None:
            facts.append(type(sampler).__name__)
        if self.counts_all_ranks:
            replicas = sampler.num_replicas
            facts.append(f"seed {sampler.seed}" if sampler.shuffle else "no shuffle")
        facts.append(f"global batch size {size * replicas}" if size else f"{replicas} at a time")
        if getattr(batcher, "drop_last", False):
            facts.append("drop_last")
        return ", ".join(facts)
