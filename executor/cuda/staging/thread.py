"""The one staging thread: it uploads batches ahead, dealing them to double buffers in turn."""

import itertools
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from numpy.typing import NDArray

from feedline.executor.cuda.device import CudaDevice
from feedline.executor.cuda.runtime import Stream
from feedline.executor.cuda.staging.double_buffer import DeviceSlot, DoubleBuffer
from feedline.executor.devices import Array
from feedline.reader.engine.epoch import Epoch, close_iterator

T = TypeVar("T")

Uploads = Iterator[tuple[T, Sequence[NDArray[Any]]]]  # each batch, and its arrays to upload


@dataclass
class Staged(Generic[T]):
    batch: T
    buffer: DoubleBuffer
    slot: DeviceSlot | None  # None once given back

    def give_back(self) -> None:
        slot, self.slot = self.slot, None
        if slot is not None:
            slot.mark_consumed()
            self.buffer.free.put(slot)

    def keep(self) -> list[Array]:
        """The uploaded arrays, for good. The slot goes back without them."""
        assert self.slot is not None
        slot, self.slot = self.slot, None
        arrays = slot.give_away()
        self.buffer.free.put(slot)
        return arrays


class _Turns(NamedTuple):
    """Batch number `first` goes to the first buffer, and the rest follow in turn."""

    first: int
    buffers: list[DoubleBuffer]


class _Uploader:
    """All that the thread knows. It has no way to the Staging, which can thus be dropped."""

    def __init__(self, stream: Stream) -> None:
        self.buffers: dict[tuple[CudaDevice, int], DoubleBuffer] = {}
        self.turns = _Turns(0, [])
        self._stream = stream

    def set_devices(self, first: int, devices: Sequence[CudaDevice]) -> None:
        # A device that is listed twice computes on two batches a step, so it gets two buffers.
        keys = [(device, devices[:place].count(device)) for place, device in enumerate(devices)]
        for key in keys:
            if key not in self.buffers:
                stream = key[0].stream if self._stream is None else self._stream
                self.buffers[key] = DoubleBuffer(key[0], stream)
        self.turns = _Turns(first, [self.buffers[key] for key in keys])

    def upload(self, uploads: Uploads[T]) -> Iterator[Staged[T]]:
        try:
            for number in itertools.count():
                first, buffers = self.turns
                buffer = buffers[(number - first) % len(buffers)]
                slot = buffer.free.get()
                if (upload := next(uploads, None)) is None:
                    return
                slot.fill(upload[1])
                yield Staged(upload[0], buffer, slot)
        finally:
            for buffer in list(self.buffers.values()):
                buffer.finish_uploads()
            close_iterator(uploads)


class Staging(Generic[T]):
    """One pass, staged on the guess that the next step has the last step's devices.

    The batches are for work on `stream`, or by default on each device's own.
    """

    def __init__(
        self, uploads: Uploads[T], devices: Sequence[CudaDevice], name: str, stream: Stream = None
    ) -> None:
        uploader = self._uploader = _Uploader(stream)
        uploader.set_devices(0, devices)
        self.devices = devices
        self._taken = 0
        self._round: deque[Staged[T]] = deque()  # kept here, so that Ctrl-C loses none of it
        # The slots bound this queue.
        self.ready = Epoch(lambda: uploader.upload(uploads), sys.maxsize, name)

    def take(
        self, count: int, devices: Sequence[CudaDevice], timeout: float | None = None
    ) -> list[Staged[T]]:
        """The next `count` batches. One that was staged for another place comes with no slot."""
        if devices != self.devices:
            self.devices = devices
            self._uploader.set_devices(self._taken, devices)
        for place, buffer in enumerate(self._uploader.turns.buffers[:count]):
            if place == len(self._round):
                self._round.append(self.ready.take(timeout))
            if self._round[place].buffer is not buffer:
                self._round[place].give_back()
        self._taken += count
        return [self._round.popleft() for _ in range(count)]

    def cancel(self) -> None:
        for buffer in self._uploader.buffers.values():
            buffer.free.cancel()
        self.ready.cancel()
