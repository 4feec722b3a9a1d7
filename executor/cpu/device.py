"""The host as a Device."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.executor.cpu.backend import is_native
from feedline.executor.cpu.draws import uniform
from feedline.executor.cpu.link import NumpyTape
from feedline.executor.devices import Array, Device, DeviceBatch
from feedline.executor.places import CPUPlace, Place
from feedline.executor.tape.ir import Linked, Tape
from feedline.executor.tape.memory import Arena
from feedline.reader.feeding import FeedReader

_PAGE = 4096


def _page_aligned(nbytes: int) -> NDArray[np.uint8]:
    block = np.empty(nbytes + _PAGE, np.uint8)
    return block[-block.ctypes.data % _PAGE :][:nbytes]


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
    arena = Arena(_page_aligned)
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

    def uniform(self, out: Array) -> None:
        uniform(out)

    def link(self, tape: Tape) -> Linked:
        if not self.is_native:
            return NumpyTape(tape, self.arena)
        from feedline.executor.native.prelude import link  # only a compiled step pays for it

        return link(tape, self.arena)

    @property
    def is_native(self) -> bool:
        return is_native()

    def synchronize(self) -> None:
        """Host work is done when its call returns."""


HOST = Host()
