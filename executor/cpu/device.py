"""The host as a Device."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from feedline.executor.devices import Array, Device, DeviceBatch
from feedline.executor.places import CPUPlace, Place
from feedline.reader.feeding import FeedReader

if TYPE_CHECKING:
    from feedline.executor.tape.ir import Tape

GIL_KEPT_UP_TO = 500  # elements; for more, a NumPy call lets other threads run
_SMALL_BYTES = 1 << 16


class HostSource:
    """The reader's queue is the prefetch, so there is no second copy and no second thread."""

    def __init__(self, reader: FeedReader, places: int) -> None:
        self._reader, self._places = reader, places

    def take(self) -> list[DeviceBatch]:
        batches = self._reader.take_round(self._places)
        return [DeviceBatch(arrays, lods, arrays) for arrays, lods, _ in batches]

    def release(self) -> None:
        """A batch's memory is recycled when nothing refers to it."""


class Host:
    place: Place = CPUPlace()
    xp: Any = np
    _always_active = nullcontext()

    def active(self) -> AbstractContextManager[object]:
        return self._always_active

    def upload(self, host: NDArray[Any]) -> Array:
        return np.array(host, order="C")

    def adopt(self, array: Array) -> Array:
        return array

    def download(self, array: Array) -> NDArray[Any]:
        copy: NDArray[Any] = array.copy()
        return copy

    def write(self, target: Array, source: Array, owner: Device) -> None:
        target[...] = source if owner is self else owner.download(source)

    def filler(self, target: Array) -> Callable[[Array], None]:
        """Small copies go as bytes, which keeps the GIL: a producer might not give it back."""
        if target.size <= GIL_KEPT_UP_TO or target.nbytes > _SMALL_BYTES:
            return partial(target.__setitem__, ...)
        raw = target.data.cast("B")

        def fill(source: Array) -> None:
            if source.flags.c_contiguous:
                raw[:] = source.data.cast("B")
            else:
                target[...] = source

        return fill

    def uniform(self, out: Array) -> None:
        self._generator.random(dtype=np.float32, out=out)

    @cached_property
    def _generator(self) -> "np.random.Generator":
        return np.random.default_rng()

    def link(self, tape: "Tape") -> Callable[[], None]:
        from feedline.executor.cpu.link import link

        return link(tape)

    def open_source(self, reader: FeedReader, devices: Sequence[Device]) -> HostSource:
        return HostSource(reader, len(devices))

    def synchronize(self) -> None:
        """Host work is done when its call returns."""


HOST = Host()
