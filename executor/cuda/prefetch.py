"""Batches of any training loop, uploaded ahead of it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from feedline.executor.cuda.device import open_cuda_device
from feedline.executor.cuda.runtime import Stream, on_device
from feedline.executor.cuda.staging.thread import Staging, Uploads
from feedline.executor.places import CPUPlace, CUDAPlace
from feedline.reader.engine.epoch import Epoch, close_iterator
from feedline.reader.frameworks import prefetch_for_framework
from feedline.reader.nest import map_leaves
from feedline.reader.prefetch import Positioned, Prefetcher

_DLPACK_HOST = 1, 3  # pageable and pinned memory
_PER_THREAD_STREAM = 2


def prefetch_to_device(
    batches: Iterable[Any], place: Any, *, stream: Any = None, timeout: float | None = None
) -> Prefetcher:
    """Iterate over `batches` with their arrays already on `place`.

    A CUDAPlace gives CuPy arrays, a torch device tensors, and a JAX device or sharding JAX arrays.

    A batch is any nest of tuples, lists and dicts. Its numeric NumPy arrays and CPU tensors are
    uploaded while the loop works on the batch before; other leaves pass through. Each batch has
    memory of its own, so it may be kept. On a CPUPlace, batches are only read ahead.

    `stream` is the stream that the loop computes on: a CuPy or torch stream, or a raw handle. The
    default is the current one of CuPy, or for a torch device that of torch.
    `timeout` is how many seconds to wait for a batch before raising TimeoutError.
    """
    if not isinstance(batches, Iterable):
        hint = " Call it first." if callable(batches) else ""
        raise TypeError(f"batches must be an iterable, not {type(batches).__name__}.{hint}")
    if isinstance(place, CUDAPlace):
        return _CudaPrefetcher(batches, place, stream, timeout)
    if isinstance(place, CPUPlace):
        if stream is not None:
            raise ValueError("A CPUPlace has no streams. Leave out `stream`, or pass a CUDAPlace.")
        return Prefetcher(batches, timeout=timeout)
    if (prefetcher := prefetch_for_framework(batches, place, stream, timeout)) is None:
        raise TypeError(
            "place must be fluid.CUDAPlace(0), fluid.CPUPlace(), a torch.device, or a JAX device "
            f"or sharding, not {place!r}."
        )
    return prefetcher


@dataclass(frozen=True)
class _Field:
    """Stands in a batch for the array that is in this position of its slot."""

    position: int


class _CudaPrefetcher(Prefetcher):
    _staging: Staging[Positioned] | None = None

    def __init__(
        self, batches: Iterable[Any], place: CUDAPlace, stream: Any, timeout: float | None
    ) -> None:
        self._devices = [open_cuda_device(place)]
        self._stream = _consumer_stream(stream, place.device_id)
        super().__init__(batches, timeout=timeout)

    def close(self) -> None:
        if self._staging is not None:
            self._staging.cancel()
        super().close()

    def _start(self, batches: Iterator[Positioned]) -> Epoch[Any]:
        self._staging = Staging(_uploads(batches), self._devices, self._name, self._stream)
        return self._staging.ready

    def _take(self, epoch: Epoch[Any]) -> Positioned:
        assert self._staging is not None
        (staged,) = self._staging.take(1, self._devices, self._timeout)
        (outline, state), arrays = staged.batch, staged.keep()
        return map_leaves(lambda x: arrays[x.position] if type(x) is _Field else x, outline), state


def _uploads(batches: Iterator[Positioned]) -> Uploads[Positioned]:
    try:
        for batch, state in batches:
            outline, hosts = _split(batch)
            yield (outline, state), hosts
    finally:
        close_iterator(batches)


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
    foreign = SimpleNamespace(__cuda_stream__=lambda: (0, handle), owner=stream)
    with on_device(device_id):
        return cupy.cuda.Stream.from_external(foreign)
