"""The DataLoader's arguments."""

from collections.abc import Callable, Iterable
from typing import Any

from feedline.reader.engine.channel import check_capacity
from feedline.reader.loader.collate import default_collate, default_convert
from feedline.reader.loader.epochs import open_epoch
from feedline.reader.loader.interop import is_iterable_style
from feedline.reader.loader.iterator import LoaderIterator
from feedline.reader.loader.samplers import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    check_batch_size,
)
from feedline.reader.loader.seeding import OrderSources, SeedSource
from feedline.reader.loader.settings import Kept, Settings
from feedline.reader.telemetry.stats import Stats

# The samplers were built from these, so a change would have no effect.
_FIXED = frozenset({"dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "generator"})


class DataLoader:
    """Batches of NumPy arrays from a map-style or an iterable dataset, with torch's arguments.

    `iter(loader)` is one epoch, and has `get_state()` and `set_state(state)`. `pin_memory`,
    `pin_memory_device` and `multiprocessing_context` are accepted and have no effect:
    `prefetch_to_device` pins what it uploads, and workers are always fresh interpreters.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: object = None,
        generator: Any = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        _check_workers(num_workers, timeout, prefetch_factor, persistent_workers)
        _check_batching(batch_size, shuffle, sampler, batch_sampler, drop_last)
        self._seeds = SeedSource(generator, dataset)
        if is_iterable_style(dataset):
            if shuffle or sampler is not None or batch_sampler is not None:
                raise ValueError(
                    f"{type(dataset).__name__} is an iterable dataset, which decides its own "
                    "order. Leave out shuffle, sampler and batch_sampler, or give it __getitem__."
                )
        elif batch_sampler is not None:
            batch_size = None
        else:
            if sampler is None:
                sampler = self._default_sampler(dataset, shuffle)
            if batch_size is not None:
                batch_sampler = BatchSampler(sampler, batch_size, bool(drop_last))
        batched = batch_size is not None or batch_sampler is not None
        self.dataset = dataset
        self.batch_size = batch_size
        self.sampler = sampler
        self.batch_sampler = batch_sampler
        self.drop_last = drop_last
        self.generator = generator
        self.collate_fn = collate_fn or (default_collate if batched else default_convert)
        self.num_workers = num_workers
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self.prefetch_factor = (prefetch_factor or 2) if num_workers else None
        self.persistent_workers = bool(persistent_workers)
        self.in_order = in_order
        self.pin_memory = pin_memory
        self.pin_memory_device = pin_memory_device
        self.multiprocessing_context = multiprocessing_context
        self._kept = Kept()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and hasattr(self, "_kept"):
            raise ValueError(f"{name} cannot change once a DataLoader is built. Build another.")
        super().__setattr__(name, value)

    def __len__(self) -> int:
        return self._settings().count_batches()

    def __iter__(self) -> LoaderIterator:
        settings = self._settings()
        return open_epoch(settings, OrderSources(self._seeds, settings.sampler, for_torch=False))

    def stats(self) -> Stats:
        """Where the time of the latest epoch went."""
        return self._kept.stats()

    def _settings(self) -> Settings:
        return Settings(self, self._kept, self.sampler is None and self.batch_sampler is None)

    def _default_sampler(self, dataset: Any, shuffle: bool | None) -> Iterable[int]:
        if not hasattr(dataset, "__len__"):
            raise TypeError(f"{type(dataset).__name__} has no __len__. Add one, or pass a sampler.")
        if not shuffle:
            return SequentialSampler(dataset)
        sampler = RandomSampler(dataset)
        sampler.seeds = self._seeds
        return sampler


def _check_workers(count: int, timeout: float, prefetch: int | None, persistent: bool) -> None:
    if count < 0 or timeout < 0:
        raise ValueError(f"num_workers and timeout must be 0 or more, not {count} and {timeout}.")
    if prefetch is not None:
        check_capacity(prefetch, "prefetch_factor")
    options = {"timeout": timeout, "prefetch_factor": prefetch, "persistent_workers": persistent}
    for name, value in options.items():
        if value and not count:
            raise ValueError(f"{name} is about worker processes. Set num_workers, or leave it out.")


def _check_batching(
    size: int | None, shuffle: bool | None, sampler: object, batch_sampler: object, drop_last: bool
) -> None:
    if sampler is not None and shuffle:
        raise ValueError("sampler and shuffle both decide the order. Pass only one of them.")
    if batch_sampler is not None and (size != 1 or shuffle or sampler is not None or drop_last):
        raise ValueError(
            "batch_sampler decides the batches alone. Leave out batch_size, shuffle, sampler "
            "and drop_last."
        )
    if size is not None:
        check_batch_size(size)
    elif drop_last:
        raise ValueError("batch_size=None makes no batches, so drop_last has nothing to drop.")
