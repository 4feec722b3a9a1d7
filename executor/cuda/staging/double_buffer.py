"""The one double buffer: slots that pass between a staging thread and the thread that computes.

A slot changes hands through a queue, and its event is always recorded before it is queued, since
waiting for an event that has not been recorded yet waits for nothing.
"""

from collections.abc import Sequence
from time import perf_counter
from typing import Any

from numpy.typing import NDArray

from feedline.executor.cuda.device import CudaDevice
from feedline.executor.cuda.pinned import as_pinned
from feedline.executor.cuda.runtime import Stream, new_event
from feedline.executor.devices import Array
from feedline.reader.engine.channel import Channel
from feedline.reader.telemetry import timeline


class DeviceSlot:
    """Device memory for one batch, written on the copy stream and read on `stream`."""

    def __init__(self, device: CudaDevice, stream: Stream) -> None:
        self.device = device
        self.stream = stream
        self.arrays: list[Array] = []
        self._memory: dict[int, Array] = {}  # bytes for each field, as many as it has ever needed
        self._sources: list[NDArray[Any]] = []
        with device.active():
            self._copied = new_event()
            self._consumed = new_event()

    def fill(self, hosts: Sequence[NDArray[Any]]) -> None:
        """On the staging thread: issue the upload of a batch."""
        copy_stream = self.device.copy_stream
        with self.device.active(self.stream):
            self.finish_upload()
            began = perf_counter()
            self._sources = [as_pinned(host) for host in hosts]
            self._fit(self._sources)
            copy_stream.wait_event(self._consumed)
            try:
                for array, source in zip(self.arrays, self._sources, strict=True):
                    if source.size:
                        array.set(source, stream=copy_stream)
            finally:
                self._copied.record(copy_stream)
        if timeline.active:  # the host's part: the GPU copies later, in its own time
            name = f"issue upload to {self.device.place}"
            timeline.active.add("upload", name, began, perf_counter())

    def finish_upload(self) -> None:
        """Let go of the last batch's host memory, which its pool would hand out again at once."""
        self._copied.synchronize()
        self._sources = []

    def acquire(self) -> list[Array]:
        """The batch, for work that is issued on `stream` from now on."""
        with self.device.active(self.stream):
            self.stream.wait_event(self._copied)
        return self.arrays

    def mark_consumed(self) -> None:
        """The next upload may begin once the work issued on `stream` so far is done."""
        with self.device.active(self.stream):
            self._consumed.record(self.stream)

    def give_away(self) -> list[Array]:
        """The batch, to keep. The next one gets memory of its own."""
        arrays = self.acquire()
        self.arrays, self._memory = [], {}
        return arrays

    def _fit(self, sources: list[NDArray[Any]]) -> None:
        if [(a.shape, a.dtype) for a in self.arrays] == [(s.shape, s.dtype) for s in sources]:
            return
        xp, allocated = self.device.xp, False
        for field, source in enumerate(sources):
            old = self._memory.get(field)
            if old is None or old.nbytes < source.nbytes:
                spare = 0 if old is None else source.nbytes // 4
                self._memory[field], allocated = xp.empty(source.nbytes + spare, "uint8"), True
        self.arrays = [
            xp.ndarray(source.shape, source.dtype, self._memory[field].data)
            for field, source in enumerate(sources)
        ]
        if allocated:
            # The memory comes from the pool of `stream`, so that dropping it is always safe. But
            # a kernel queued there may still be using it.
            self._consumed.record(self.stream)


class DoubleBuffer:
    """Two slots on one device, and the queue of those that are free to be filled."""

    def __init__(self, device: CudaDevice, stream: Stream) -> None:
        self.device = device
        self.slots = DeviceSlot(device, stream), DeviceSlot(device, stream)
        self.free: Channel[DeviceSlot] = Channel(len(self.slots))
        for slot in self.slots:
            self.free.put(slot)

    def finish_uploads(self) -> None:
        """The staging thread's last act. After it the slots may be dropped at any time."""
        with self.device.active():
            for slot in self.slots:
                slot.finish_upload()
