"""torch's DataLoader, with its iteration replaced. Only `feedline.torch` imports this."""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch.utils import data
from torch.utils.data._utils import collate, pin_memory

from feedline.reader.loader.epochs import open_epoch
from feedline.reader.loader.iterator import LoaderIterator
from feedline.reader.loader.seeding import OrderSources, SeedSource, TorchGenerator, torch_seed
from feedline.reader.loader.settings import Kept, Settings
from feedline.reader.nest import map_leaves
from feedline.reader.prefetch import Prefetcher
from feedline.reader.resumable import Passes, Resumable, ResumableIterator, State
from feedline.reader.telemetry.stats import Stats

T = TypeVar("T")


class DataLoader(Resumable[ResumableIterator], data.DataLoader[T]):  # type: ignore[misc]
    """A `torch.utils.data.DataLoader` on feedline's workers, which resumes in mid-epoch.

    The arguments and attributes are torch's own, so whatever inspects or rebuilds a DataLoader can
    do so with this one. `multiprocessing_context` has no effect: workers are fresh interpreters.
    """

    def set_epoch(self, epoch: int) -> None:
        """Pass `epoch` on to the samplers and the dataset that take one, as trainers expect."""
        inner: Any = getattr(self.batch_sampler, "sampler", None)
        parts = self.sampler, self.batch_sampler, inner, self.dataset
        for part in {id(part): part for part in parts}.values():
            if hasattr(part, "set_epoch"):
                part.set_epoch(epoch)
        self._passes.forget_unread()

    def stats(self) -> Stats:
        """Where the time of the latest epoch went."""
        return self._kept.stats()

    @cached_property
    def _passes(self) -> Passes:  # type: ignore[override]
        return Passes()

    @cached_property
    def _kept(self) -> Kept:
        return Kept()

    @cached_property
    def _seeds(self) -> SeedSource | TorchGenerator:
        return (
            SeedSource(torch_seed()) if self.generator is None else TorchGenerator(self.generator)
        )

    def _open(self) -> ResumableIterator:
        if isinstance(self.dataset, Resumable):
            self.dataset._check_sharded()
        settings = self._settings()
        if self.pin_memory and not _can_pin():
            warnings.warn("pin_memory has no effect: torch finds no accelerator.", stacklevel=4)
        elif self.pin_memory:
            pin = partial(_pin, torch.accelerator.current_device_index())
            if settings.workers:
                return _PinnedAhead(open_epoch(settings, self._order_sources(settings)), pin)
            settings.deliver = pin  # on a thread, the dataset would race the model's random draws
        return open_epoch(settings, self._order_sources(settings))

    def _settings(self) -> Settings:
        settings = Settings(self, self._kept, isinstance(self.dataset, data.IterableDataset), True)
        if self.collate_fn is data.default_collate:
            settings.collate = _faster_default_collate()
            settings.from_arrays = partial(map_leaves, torch.from_numpy)
        return settings

    def _order_sources(self, settings: Settings) -> OrderSources:
        return OrderSources(self._seeds, settings.sampler, for_torch=True)

    def _save(self) -> State:
        state = super()._save()
        if state["finished"]:  # a sampler may draw again as it ends, which loading does not repeat
            state["next"] = self._order_sources(self._settings()).save()
        return state

    def _load(self, state: State) -> None:
        super()._load(state)
        if state["finished"]:
            try:
                self._order_sources(self._settings()).restore(state["next"])
            except Exception as error:
                raise ValueError(f"This DataLoader state is damaged: {error!r}") from error


class _PinnedAhead(Prefetcher):
    def __init__(self, epoch: LoaderIterator, pin: Callable[[Any], Any]) -> None:
        self._count_batches = epoch.settings.count_batches
        super().__init__(epoch, pin, name="DataLoader")

    def __len__(self) -> int:
        return self._count_batches()


def _can_pin() -> bool:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return accelerator is not None and accelerator.type != "mps"


def _pin(device: int, batch: Any) -> Any:
    torch.accelerator.set_device_index(device)  # or every rank's thread would use the first GPU
    return pin_memory.pin_memory(batch)


def _faster_default_collate() -> Callable[[Any], Any]:
    """torch's, with the user's additions to it.

    Left as it is, it makes a file of shared memory for each batch, and a tensor for each array.
    """
    faster = {collate.collate_tensor_fn: _stack_tensors, collate.collate_numpy_array_fn: _stack}
    ways = {kind: faster.get(way, way) for kind, way in collate.default_collate_fn_map.items()}
    return partial(collate.collate, collate_fn_map=ways)


def _stack_tensors(batch: Sequence[Any], *, collate_fn_map: object = None) -> Any:
    return torch.stack(batch)


def _stack(batch: Sequence[Any], *, collate_fn_map: object = None) -> Any:
    first = batch[0]
    if first.dtype.kind in "biufc" and all(
        type(each) is np.ndarray and each.dtype == first.dtype and each.shape == first.shape
        for each in batch
    ):
        return torch.from_numpy(np.array(batch))
    return collate.collate_numpy_array_fn(batch, collate_fn_map=collate_fn_map)
