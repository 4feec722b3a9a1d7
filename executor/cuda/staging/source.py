"""A reader's batches on their way to one or more GPUs."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from weakref import WeakKeyDictionary

from feedline.executor.cuda.device import CudaDevice
from feedline.executor.cuda.staging.thread import Staged, Staging, Uploads
from feedline.executor.devices import BatchSource, DeviceBatch
from feedline.reader.engine.epoch import Epoch
from feedline.reader.engine.errors import EOFException
from feedline.reader.feeding import FeedReader, HostBatch


def open_source(
    reader: FeedReader, devices: Sequence[CudaDevice], keep: bool = False
) -> BatchSource:
    """With `keep`, each batch has memory of its own, which `release` does not take back."""
    reader.pool = devices[0].pinned_pool
    if reader.use_double_buffer:
        return StagedSource(reader, devices, keep)
    return OnDemandSource(reader, devices)


def _upload_now(batch: HostBatch, device: CudaDevice) -> DeviceBatch:
    arrays = [device.upload_collated(array) for array in batch.arrays]
    return DeviceBatch(arrays, batch.lods, batch.arrays)


class OnDemandSource:
    """Uploads each batch on the compute stream, when its step asks for it."""

    def __init__(self, reader: FeedReader, devices: Sequence[CudaDevice]) -> None:
        self._reader, self._devices = reader, devices

    def take(self) -> list[DeviceBatch]:
        return list(map(_upload_now, self._reader.take_round(len(self._devices)), self._devices))

    def release(self) -> None:
        """Nothing to do: the memory goes back to the pool of the stream that used it."""


class _ReaderState:
    """Shared by all programs that read one reader, so that they see one order of batches."""

    def __init__(self) -> None:
        self.staging: Staging[HostBatch] | None = None
        self.epoch: Epoch[HostBatch] | None = None

    def reset(self) -> None:
        staging, self.staging, self.epoch = self.staging, None, None
        if staging is not None:
            staging.cancel()


_states: WeakKeyDictionary[FeedReader, _ReaderState] = WeakKeyDictionary()


class StagedSource:
    """Takes batches that a thread has already uploaded on each device's copy stream."""

    def __init__(self, reader: FeedReader, devices: Sequence[CudaDevice], keep: bool) -> None:
        if reader not in _states:
            _states[reader] = _ReaderState()
            reader.on_reset.append(_states[reader].reset)
        self._reader, self._devices, self._state = reader, list(devices), _states[reader]
        self._keep = keep
        self._held: list[Staged[HostBatch]] = []

    def take(self) -> list[DeviceBatch]:
        self.release()
        reader, devices, state = self._reader, self._devices, self._state
        if state.staging is None or state.epoch is not reader.epoch:
            state.staging = Staging(_uploads(reader.epoch), devices, f"staging of {reader.name!r}")
            state.epoch, reader.take_staged = reader.epoch, partial(_take_on_host, state.staging)
        reader.places = len(devices)
        self._held = state.staging.take(reader.await_round(), devices)
        for staged in self._held:
            reader.delivered(staged.batch)
        return list(map(self._acquire, self._held, devices))

    def release(self) -> None:
        while self._held:
            self._held.pop().give_back()

    def _acquire(self, staged: Staged[HostBatch], device: CudaDevice) -> DeviceBatch:
        batch = staged.batch
        if staged.slot is None:
            return _upload_now(batch, device)
        arrays = staged.keep() if self._keep else staged.slot.acquire()
        return DeviceBatch(arrays, batch.lods, batch.arrays)


def _uploads(epoch: Epoch[HostBatch]) -> Uploads[HostBatch]:
    with suppress(EOFException):
        while True:
            batch = epoch.take()
            yield batch, batch.arrays


def _take_on_host(staging: Staging[HostBatch]) -> HostBatch:
    """The next batch, for a CPU program that reads the same epoch."""
    (staged,) = staging.take(1, staging.devices)
    staged.give_back()
    return staged.batch
