"""One epoch of an iterable loader: for each step, tensors on each of its places."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import starmap
from typing import Any, Self

from feedline.executor.devices import Array, open_device
from feedline.executor.places import CUDAPlace, Place
from feedline.executor.tensor import LoDTensor
from feedline.reader.decorators import batched
from feedline.reader.engine.epoch import Epoch
from feedline.reader.engine.errors import EOFException
from feedline.reader.feeding import FeedReader, HostBatch

Step = list[dict[str, LoDTensor]] | list[list[LoDTensor]]


@dataclass
class _Round:
    """A batch for each place, and the arrays of those that have been uploaded so far."""

    batches: list[HostBatch]
    uploaded: list[Sequence[Array]] = field(default_factory=list)


class _EpochTag:
    """Lets ranks tell a feed's epoch and end it early, without keeping that epoch alive."""

    def __init__(self, epoch: Epoch[HostBatch]) -> None:
        self._epoch = weakref.ref(epoch)

    def cancel(self) -> None:
        if epoch := self._epoch():
            epoch.cancel()


class Steps:
    """Starts the reader, and resets it at the end or when dropped."""

    def __init__(self, reader: FeedReader, places: Sequence[Place], return_list: bool) -> None:
        self._reader = reader
        self._return_list = return_list
        self._ended = True
        self._count = 0  # batches handed on
        self._devices: list[Any] = [open_device(place) for place in places]
        self._on_cuda = isinstance(places[0], CUDAPlace)
        reader.reset()
        reader.places = len(places)
        if self._on_cuda:
            reader.pool = self._devices[0].pinned_pool
        reader.start()
        self._epoch, self._ended = reader.epoch, False
        self._tag = _EpochTag(self._epoch)
        self._staged: Iterator[_Round] | None = None
        if self._on_cuda and reader.use_double_buffer:
            self._staged = _read_ahead(self._epoch, len(places))
            for index, device in enumerate(self._devices):
                self._staged = _upload_ahead(self._staged, index, device)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Step:
        if self._ended:
            raise StopIteration
        if not self._is_current():
            raise RuntimeError(
                f"A newer loop over {self._reader.name!r} has replaced this one. A loader serves "
                "one loop at a time: make a second loader for the other."
            )
        try:
            taken = self._take() if self._staged is None else self._take_staged(self._staged)
        except EOFException:
            self.close()
            raise StopIteration from None
        entries = list(map(self._tensors, taken.batches, taken.uploaded, self._devices))
        for tensors in entries:
            for tensor, slot in zip(tensors, self._reader.slots, strict=True):
                tensor.epoch, tensor.source = self._tag, (self._reader.name, self._count, slot)
            self._count += 1
        if self._return_list:
            return entries
        names = [slot.name for slot in self._reader.slots]
        return [dict(zip(names, tensors, strict=True)) for tensors in entries]

    next = __next__

    def close(self) -> None:
        if not self._ended:
            self._ended = True
            if self._is_current():
                self._reader.reset()
            self._staged = None

    __del__ = close

    def _is_current(self) -> bool:
        return self._reader.started and self._reader.epoch is self._epoch

    def _take(self) -> _Round:
        taken = _Round(self._reader.take_round(len(self._devices)))
        for batch, device in zip(taken.batches, self._devices, strict=False):
            if self._on_cuda:
                taken.uploaded.append([device.upload_collated(array) for array in batch.arrays])
            else:
                taken.uploaded.append(batch.arrays)
        return taken

    def _take_staged(self, staged: Iterator[_Round]) -> _Round:
        self._reader.await_round()
        taken = next(staged)
        for batch in taken.batches:
            self._reader.delivered(batch)
        return taken

    def _tensors(self, batch: HostBatch, arrays: Sequence[Array], device: Any) -> list[LoDTensor]:
        lods = batch.lods or [()] * len(arrays)
        if not self._on_cuda:
            return list(map(LoDTensor, arrays, lods))
        return [
            # With integers at hand on the host, a step can check labels and ids with no sync.
            LoDTensor(array, lod, device, host=host if host.dtype.kind in "iu" else None)
            for array, lod, host in zip(arrays, lods, batch.arrays, strict=True)
        ]


def _read_ahead(epoch: Epoch[HostBatch], places: int) -> Iterator[_Round]:
    """Rounds straight from the queue. Until the user has one, the position does not move."""

    def batches() -> Iterator[HostBatch]:
        with suppress(EOFException):
            while True:
                yield epoch.take()

    return map(_Round, batched(batches(), places))


def _upload_ahead(rounds: Iterator[_Round], index: int, device: Any) -> Iterator[_Round]:
    """Pass the rounds through one device's double buffer, which uploads that device's batch."""
    from feedline.executor.cuda.prefetch import prefetch_to_device

    def with_arrays(each: _Round) -> tuple[_Round, Sequence[Array]]:
        return each, each.batches[index].arrays if index < len(each.batches) else ()

    def noted(each: _Round, arrays: Sequence[Array]) -> _Round:
        each.uploaded.append(arrays)
        return each

    # Not a generator, which an error or Ctrl-C would end for good, and with it the epoch.
    uploads = prefetch_to_device(map(with_arrays, rounds), device.place, stream=device.stream)
    return starmap(noted, uploads)
