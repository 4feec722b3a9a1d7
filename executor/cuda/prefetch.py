"""Batches of any training loop, uploaded ahead of it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import numpy as np

from feedline.executor.cuda.device import open_cuda_device
from feedline.executor.cuda.runtime import Stream
from feedline.executor.cuda.staging.double_buffer import DeviceSlot, DoubleBuffer
from feedline.executor.places import CPUPlace, CUDAPlace, Place
from feedline.reader.engine.epoch import Epoch, close_iterator
from feedline.reader.engine.errors import EOFException
from feedline.reader.nest import map_leaves

State = dict[str, Any]

_DLPACK_HOST = 1, 3  # pageable and pinned memory
_PER_THREAD_STREAM = 2


def prefetch_to_device(
    batches: Iterable[Any], place: Place, *, stream: Any = None, timeout: float | None = None
) -> "DevicePrefetcher":
    """Iterate over `batches` with their arrays already on `place`, as CuPy arrays.

    A batch is any nest of tuples, lists and dicts. Its numeric NumPy arrays and CPU tensors are
    uploaded while the loop works on the batch before; other leaves pass through. Each batch has
    memory of its own, so it may be kept. On a CPUPlace, batches are only read ahead.

    `stream` is the stream that the loop computes on: a CuPy or torch stream, or a raw handle. The
    default is CuPy's current stream, which is also torch's unless either has been changed.
    `timeout` is how many seconds to wait for a batch before raising TimeoutError.
    """
    if not isinstance(place, Place):
        raise TypeError(f"place must be fluid.CUDAPlace(0) or fluid.CPUPlace(), not {place!r}.")
    if isinstance(place, CPUPlace) and stream is not None:
        raise ValueError("A CPUPlace has no streams. Leave out `stream`, or pass a CUDAPlace.")
    if not isinstance(batches, Iterable):
        hint = " Call it first." if callable(batches) else ""
        raise TypeError(f"batches must be an iterable, not {type(batches).__name__}.{hint}")
    return DevicePrefetcher(batches, place, stream, timeout)


@dataclass(frozen=True)
class _Field:
    """Stands in a batch for the array that is in this position of its slot."""

    position: int


class _Staged(NamedTuple):
    batch: Any
    slot: DeviceSlot | None
    state: State | None


class DevicePrefetcher:
    """One pass over the batches. Reading begins at the first `next`; dropping it stops it."""

    def __init__(self, batches: Iterable[Any], place: Place, stream: Any, timeout: float | None):
        self._batches, self._timeout = batches, timeout
        self._device = open_cuda_device(place) if isinstance(place, CUDAPlace) else None
        self._stream = self._device and _consumer_stream(stream, self._device.id)
        self._iterator: Any = iter(batches)
        self._state: State | None = None
        self._buffer: DoubleBuffer | None = None
        self._epoch: Epoch[_Staged] | None = None
        self._closed = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._closed:
            raise StopIteration
        epoch = self._epoch or self._start()
        try:
            batch, slot, self._state = epoch.take(self._timeout)
        except EOFException:
            if epoch.channel.failed:  # the source's own, which must not pass for its end
                raise
            raise StopIteration from None
        if slot is None or self._buffer is None:
            return batch
        arrays = slot.give_away()
        self._buffer.free.put(slot)
        return map_leaves(lambda x: arrays[x.position] if isinstance(x, _Field) else x, batch)

    def _start(self) -> Epoch[_Staged]:
        iterator, self._iterator = self._iterator, None
        self._state = _state_of(iterator)
        if self._device:
            self._buffer = DoubleBuffer(self._device, self._stream)
        self._epoch = Epoch(partial(_stage, iterator, self._buffer), 2, "prefetch_to_device")
        return self._epoch

    def get_state(self) -> State:
        """The position after the last batch yielded, whatever has been read ahead."""
        state = self._state if self._epoch else _state_of(self._iterator)
        if state is None:
            raise TypeError(
                f"A {type(self._batches).__name__} does not know its position. To save and resume, "
                "give prefetch_to_device a feedline.Pipeline or DataLoader."
            )
        return state

    def set_state(self, state: State) -> None:
        """Go on from a position that `get_state` gave."""
        self.get_state()
        if self._epoch or self._closed:
            if isinstance(self._batches, Iterator):
                raise RuntimeError(
                    "prefetch_to_device has already read ahead in this iterator. Call set_state() "
                    "before the first batch, or pass the Pipeline or DataLoader itself."
                )
            self.close()
            self._iterator, self._epoch, self._closed = iter(self._batches), None, False
        self._iterator.set_state(state)

    def close(self) -> None:
        """Stop reading ahead. Batches already yielded stay valid."""
        self._closed = True
        if self._buffer:
            self._buffer.free.cancel()
        if self._epoch:
            self._epoch.cancel()
        close_iterator(self._iterator)

    def __del__(self) -> None:
        if buffer := getattr(self, "_buffer", None):
            buffer.free.cancel()


def _state_of(iterator: Any) -> State | None:
    return iterator.get_state() if hasattr(iterator, "get_state") else None


def _stage(iterator: Iterator[Any], buffer: DoubleBuffer | None) -> Iterator[_Staged]:
    try:
        for batch in iterator:
            if buffer is None:
                yield _Staged(batch, None, _state_of(iterator))
                continue
            outline, hosts = _split(batch)
            slot = buffer.free.get()
            slot.fill(hosts)
            yield _Staged(outline, slot, _state_of(iterator))
    finally:
        if buffer is not None:
            buffer.finish_uploads()
        close_iterator(iterator)


def _split(batch: Any) -> tuple[Any, list[Any]]:
    """The batch with a _Field in the place of each array that a GPU can hold, and those arrays."""
    hosts: list[Any] = []

    def set_aside(leaf: Any) -> Any:
        if not isinstance(leaf, np.ndarray):
            on_host = hasattr(leaf, "__dlpack__") and leaf.__dlpack_device__()[0] in _DLPACK_HOST
            if not on_host:
                return leaf
        elif leaf.dtype.kind not in "biufc":
            return leaf
        hosts.append(np.asarray(leaf))
        return _Field(len(hosts) - 1)

    return map_leaves(set_aside, batch), hosts


def _consumer_stream(stream: Any, device_id: int) -> Stream:
    import cupy

    if stream is None:
        stream = cupy.cuda.get_current_stream(device_id)
    handle = getattr(stream, "ptr", getattr(stream, "cuda_stream", stream))
    if not isinstance(handle, int):
        raise TypeError(f"stream must be a CuPy or torch stream, or its handle, not {stream!r}.")
    if handle == _PER_THREAD_STREAM:
        raise ValueError(
            "The per-thread default stream cannot be named from the thread that uploads. "
            "Compute on a cupy.cuda.Stream(), and pass it as `stream`."
        )
    if hasattr(stream, "ptr"):
        if stream.device_id not in (-1, device_id):
            raise ValueError(f"stream is on device {stream.device_id}, but place is {device_id}.")
        return stream
    if handle == 0:
        return cupy.cuda.Stream.null
    if hasattr(cupy.cuda.Stream, "from_external"):  # CuPy 14, which deprecates ExternalStream
        foreign = SimpleNamespace(__cuda_stream__=lambda: (0, handle), owner=stream)
        return cupy.cuda.Stream.from_external(foreign)
    return cupy.cuda.ExternalStream(handle, device_id)
