"""A reader's batches on their way to one or more GPUs."""

import itertools
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

from feedline.executor.cuda.device import CudaDevice
from feedline.executor.cuda.staging.double_buffer import DeviceSlot, DoubleBuffer
from feedline.executor.devices import BatchSource, DeviceBatch
from feedline.reader.engine.epoch import Epoch
from feedline.reader.engine.errors import EOFException
from feedline.reader.feeding import FeedReader, HostBatch


def open_source(reader: FeedReader, devices: Sequence[CudaDevice]) -> BatchSource:
    reader.pool = devices[0].pinned_pool
    return (StagedSource if reader.use_double_buffer else OnDemandSource)(reader, devices)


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


@dataclass
class _Staged:
    batch: HostBatch
    buffer: DoubleBuffer
    slot: DeviceSlot | None  # None once given back

    def give_back(self) -> None:
        slot, self.slot = self.slot, None
        if slot is not None:
            slot.mark_consumed()
            self.buffer.free.put(slot)


class _Deal(NamedTuple):
    """Batch number `first` goes to the first buffer, and the rest follow in turn."""

    first: int
    buffers: list[DoubleBuffer]


class _Dealer:
    """All that the staging thread knows. It has no way to the reader, which can thus be dropped."""

    def __init__(self, epoch: Epoch[HostBatch]) -> None:
        self.epoch = epoch
        self.buffers: dict[tuple[CudaDevice, int], DoubleBuffer] = {}
        self.deal = _Deal(0, [])

    def aim(self, first: int, devices: Sequence[CudaDevice]) -> None:
        # A device that is listed twice computes on two batches a step, so it gets two buffers.
        keys = [(device, devices[:place].count(device)) for place, device in enumerate(devices)]
        for key in keys:
            if key not in self.buffers:
                self.buffers[key] = DoubleBuffer(key[0], key[0].stream)
        self.deal = _Deal(first, [self.buffers[key] for key in keys])

    def stage(self) -> Iterator[_Staged]:
        try:
            for number in itertools.count():
                first, buffers = self.deal
                buffer = buffers[(number - first) % len(buffers)]
                slot = buffer.free.get()
                batch = self.epoch.take()
                slot.fill(batch.arrays)
                yield _Staged(batch, buffer, slot)
        except EOFException:
            return
        finally:
            for buffer in list(self.buffers.values()):
                buffer.finish_uploads()


class _Staging:
    """One epoch of a reader, staged on the guess that the next step has the last step's places."""

    def __init__(self, reader: FeedReader, devices: Sequence[CudaDevice]) -> None:
        self.dealer = _Dealer(reader.epoch)
        self.dealer.aim(0, devices)
        self._devices = devices
        self._taken = 0
        self._round: deque[_Staged] = deque()  # kept here, so that Ctrl-C loses none of it
        # The slots bound this queue.
        self._ready = Epoch(self.dealer.stage, sys.maxsize, f"staging of {reader.name!r}")

    def take(self, count: int, devices: Sequence[CudaDevice]) -> list[_Staged]:
        """The next `count` batches. One that was staged for another place comes with no slot."""
        if devices != self._devices:
            self._devices = devices
            self.dealer.aim(self._taken, devices)
        for place, buffer in enumerate(self.dealer.deal.buffers[:count]):
            if place == len(self._round):
                self._round.append(self._ready.take())
            if self._round[place].buffer is not buffer:
                self._round[place].give_back()
        self._taken += count
        return [self._round.popleft() for _ in range(count)]

    def take_on_host(self) -> HostBatch:
        """The next batch, for a CPU program that reads the same epoch."""
        (staged,) = self.take(1, self._devices)
        staged.give_back()
        return staged.batch

    def cancel(self) -> None:
        for buffer in self.dealer.buffers.values():
            buffer.free.cancel()
        self._ready.cancel()


class _ReaderState:
    """Shared by all programs that read one reader, so that they see one order of batches."""

    def __init__(self) -> None:
        self.staging: _Staging | None = None

    def reset(self) -> None:
        staging, self.staging = self.staging, None
        if staging is not None:
            staging.cancel()


_states: WeakKeyDictionary[FeedReader, _ReaderState] = WeakKeyDictionary()


class StagedSource:
    """Takes batches that a thread has already uploaded on each device's copy stream."""

    def __init__(self, reader: FeedReader, devices: Sequence[CudaDevice]) -> None:
        if reader not in _states:
            _states[reader] = _ReaderState()
            reader.on_reset.append(_states[reader].reset)
        self._reader, self._devices, self._state = reader, list(devices), _states[reader]
        self._held: list[_Staged] = []

    def take(self) -> list[DeviceBatch]:
        self.release()
        reader, devices, staging = self._reader, self._devices, self._state.staging
        if staging is None or staging.dealer.epoch is not reader.epoch:
            staging = self._state.staging = _Staging(reader, devices)
            reader.take_staged = staging.take_on_host
        reader.places = len(devices)
        self._held = staging.take(reader.await_round(), devices)
        for staged in self._held:
            reader.delivered(staged.batch)
        return list(map(_acquire, self._held, devices))

    def release(self) -> None:
        while self._held:
            self._held.pop().give_back()


def _acquire(staged: _Staged, device: CudaDevice) -> DeviceBatch:
    batch = staged.batch
    if staged.slot is None:
        return _upload_now(batch, device)
    return DeviceBatch(staged.slot.acquire(), batch.lods, batch.arrays)
