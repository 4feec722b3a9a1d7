"""One GPU, with a stream that computes and a stream that uploads ahead of it."""

import functools
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.executor.cuda.link import CudaTape, Kernels
from feedline.executor.cuda.pinned import as_pinned, pinned_copy, pinned_pool
from feedline.executor.cuda.runtime import Event, Stream, new_event, on_device, require_devices
from feedline.executor.devices import Array, Device
from feedline.executor.places import CUDAPlace, Place
from feedline.executor.tape.ir import Linked, Tape
from feedline.executor.tape.memory import Arena

IN_FLIGHT_BYTES = 256 << 20  # how far `upload` may run ahead of the GPU, in pinned memory held
PAGE_BYTES = 4096


class CudaDevice:
    """Both streams are non-blocking, so nothing is ordered with them unless an event says so."""

    is_native = False

    def __init__(self, place: CUDAPlace) -> None:
        import cupy

        self.place: Place = place
        self.id = place.device_id
        self.xp = cupy
        with on_device(self.id):
            self.stream: Stream = cupy.cuda.Stream(non_blocking=True)
            self.copy_stream: Stream = cupy.cuda.Stream(non_blocking=True)
        self.pinned_pool = pinned_pool(self.id)
        self._in_flight: deque[tuple[Event, NDArray[Any]]] = deque()
        self._in_flight_bytes = 0
        self._in_flight_lock = threading.Lock()
        self._generator: Any = None
        self.kernels = Kernels(cupy)
        self.arena = Arena(self._allocate_arena)

    @contextmanager
    def active(self, stream: Stream = None) -> Iterator[None]:
        cuda = self.xp.cuda
        with on_device(self.id):
            before = cuda.get_current_stream(self.id)
            try:
                with self.stream if stream is None else stream:
                    yield
            finally:
                before.use()  # leaving a stream's block forgets one that was chosen with use()

    def _allocate_arena(self, nbytes: int) -> Array:
        """This comes before a run's first launch, so a failure leaves the state as it was."""
        # The pool would cut small arrays out of the old block, and could then never release it.
        self.xp.get_default_memory_pool().free_all_blocks(self.stream)
        try:
            return self.xp.empty(nbytes, "uint8")
        except MemoryError as error:
            free, total = self.xp.cuda.runtime.memGetInfo()
            raise MemoryError(
                f"This step needs {nbytes / 2**20:,.0f} MiB for its intermediate results on "
                f"{self.place}, where {free / 2**20:,.0f} of {total / 2**20:,.0f} MiB are free.\n"
                "  Fix: use a smaller batch, or free memory on that device. The parameters are "
                "as they were."
            ) from error

    def upload(self, host: NDArray[Any]) -> Array:
        with self.active():
            return self._send(pinned_copy(host))

    def upload_collated(self, host: NDArray[Any]) -> Array:
        """`upload` for a reader's batch. Nobody writes to that, so it is read where it lies."""
        with self.active():
            return self._send(as_pinned(host))

    def _send(self, pinned: NDArray[Any]) -> Array:
        array = self.xp.empty(pinned.shape, pinned.dtype)
        if pinned.size:
            array.set(pinned, stream=self.stream)
            self._hold(pinned)
        return array

    def _hold(self, pinned: NDArray[Any]) -> None:
        """Keep an upload's source until it has been read: its pool would reuse it at once."""
        with self._in_flight_lock:
            self._in_flight.append((self.stream.record(new_event()), pinned))
            self._in_flight_bytes += pinned.nbytes + PAGE_BYTES
            while len(self._in_flight) > 2:
                copied, oldest = self._in_flight[0]
                if not copied.done:
                    if self._in_flight_bytes <= IN_FLIGHT_BYTES:
                        break
                    copied.synchronize()
                self._in_flight.popleft()
                self._in_flight_bytes -= oldest.nbytes + PAGE_BYTES

    def download(self, array: Array) -> NDArray[Any]:
        with self.active():
            host: NDArray[Any] = array.get(stream=self.stream, order="C")
        return host

    def adopt(self, array: Array) -> Array:
        """A copy, since the user may rewrite or drop theirs while our kernels are still queued."""
        owner = open_cuda_device(CUDAPlace(array.device.id))
        theirs = self.xp.cuda.get_current_stream(owner.id)
        with self.active():
            copy = self.xp.empty(array.shape, array.dtype)
        self._copy_across(copy, array, owner, theirs)
        return copy

    def write(self, target: Array, source: Array, owner: Device) -> None:
        if isinstance(owner, CudaDevice) and owner is not self:
            self._copy_across(target, source, owner, owner.stream)
            return
        with self.active():
            self.xp.copyto(target, source if owner is self else self.upload(source))

    def _copy_across(
        self, target: Array, source: Array, owner: "CudaDevice", stream: Stream
    ) -> None:
        """Copy on our stream, at the point that `stream`, which uses `source`, has reached."""
        with owner.active(stream):
            source = source if source.flags.c_contiguous else source.copy()
            written = stream.record(new_event())
        with self.active():
            self.stream.wait_event(written)
            self.xp.copyto(target, source)
            copied = self.stream.record(new_event())
        with owner.active(stream):
            stream.wait_event(copied)  # or its next kernel could overwrite `source`

    def uniform(self, out: Array) -> None:
        with self.active():
            if self._generator is None:
                self._generator = self.xp.random.default_rng()
            self._generator.random(out.shape, np.float32, out=out)

    def link(self, tape: Tape) -> Linked:
        with self.active():
            return CudaTape(tape, self, self.kernels)

    def synchronize(self) -> None:
        with self.active():
            self.stream.synchronize()


@functools.cache
def open_cuda_device(place: CUDAPlace) -> CudaDevice:
    count = require_devices()
    if place.device_id >= count:
        raise RuntimeError(
            f"There is no {place}: the visible devices are numbered 0 to {count - 1}.\n"
            "  Fix: choose one of those, or show more of them with CUDA_VISIBLE_DEVICES."
        )
    return CudaDevice(place)
