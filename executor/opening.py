"""From a place to its device, and from a reader to its batches there."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.executor.cpu.device import HOST, HostSource
from feedline.executor.devices import BatchSource, Device
from feedline.executor.places import CPUPlace, CUDAPlace, Place
from feedline.reader.feeding import FeedReader


def open_device(place: Place) -> Device:
    """The one Device of a place. A CUDA place that cannot be used raises; it never falls back."""
    if isinstance(place, CPUPlace):
        return HOST
    if isinstance(place, CUDAPlace):
        from feedline.executor.cuda.device import open_cuda_device

        return open_cuda_device(place)
    raise TypeError(f"Expected fluid.CPUPlace() or fluid.CUDAPlace(0), not {place!r}.")


def open_source(reader: FeedReader, devices: Sequence[Any], keep: bool = False) -> BatchSource:
    """Deal a reader's batches to devices of one kind. With `keep`, none is ever overwritten."""
    if devices[0].xp is np:
        return HostSource(reader, len(devices))
    from feedline.executor.cuda.staging import source

    return source.open_source(reader, devices, keep)
