"""One epoch of an iterable loader: for each step, tensors on each of its places."""

import weakref
from collections.abc import Sequence
from typing import Any, Self

from feedline.executor.devices import DeviceBatch
from feedline.executor.opening import open_device, open_source
from feedline.executor.places import CUDAPlace, Place
from feedline.executor.tensor import LoDTensor
from feedline.reader.engine.epoch import Epoch
from feedline.reader.engine.errors import EOFException
from feedline.reader.feeding import FeedReader, HostBatch

Step = list[dict[str, LoDTensor]] | list[list[LoDTensor]]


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
        self._source = open_source(self._reader, self._devices, keep=True)  # the user may hold them
        reader.start()
        self._epoch, self._ended = reader.epoch, False
        self._tag = _EpochTag(self._epoch)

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
            taken = self._source.take()
        except EOFException:
            self.close()
            raise StopIteration from None
        entries = list(map(self._tensors, taken, self._devices))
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

    __del__ = close

    def _is_current(self) -> bool:
        return self._reader.started and self._reader.epoch is self._epoch

    def _tensors(self, batch: DeviceBatch, device: Any) -> list[LoDTensor]:
        lods = batch.lods or [()] * len(batch.arrays)
        if not self._on_cuda:
            return list(map(LoDTensor, batch.arrays, lods))
        return [
            # With integers at hand on the host, a step can check labels and ids with no sync.
            LoDTensor(array, lod, device, host=host if array.dtype.kind in "iu" else None)
            for array, lod, host in zip(batch.arrays, lods, batch.host, strict=True)
        ]
