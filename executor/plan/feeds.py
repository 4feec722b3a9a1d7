"""From the user's `feed` argument to checked batches, one for each place."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.executor.devices import Array, Device, DeviceBatch
from feedline.executor.tensor import LoDTensor
from feedline.program.graph import Variable
from feedline.program.ops.base import LoD, agree
from feedline.reader.feeding import Slot, to_slot
from feedline.reader.feeding.convert import check_not_rounded, fit_shape
from feedline.reader.feeding.slots import Misfit

Feed = Mapping[str, Any]


class Feeder:
    """Checks the values fed to some variables, and brings them to a device."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self._fields = [
            (var, Slot(var.name, var.shape, var.numpy_dtype, var.lod_level, strict=False))
            for var in variables
        ]

    def batch(self, feed: Feed, device: Device) -> DeviceBatch:
        fields = [_field(var, slot, feed[var.name], device) for var, slot in self._fields]
        arrays, lods, hosts = zip(*fields, strict=True)
        return DeviceBatch(arrays, lods if any(lods) else None, hosts)


def _field(var: Variable, slot: Slot, value: Any, device: Device) -> tuple[Array, LoD, Array]:
    """The value on the device, its offsets, and its values on the host if they are known."""
    lod: LoD = ()
    owner, host = None, None
    if isinstance(value, LoDTensor):
        _check_tensor(var, value)
        if value.array.dtype != slot.dtype or not agree(slot.shape, value.array.shape):
            value = _fitted(value)
        value, lod, owner, host = value.array, value.offsets, value.device, value.host
    elif device.xp is not np and isinstance(value, device.xp.ndarray):
        value, owner = device.adopt(value), device
    elif var.has_iterable_loader and isinstance(value, np.ndarray):
        fits = value.dtype == slot.dtype and value.ndim == len(slot.shape)
        value = value if fits else to_slot(slot, value)
    if var.need_check_feed and getattr(value, "ndim", 0) > 0:
        _check_declared(var, value, has_lod=bool(lod))
    if owner is not None and owner.xp is not np:
        if owner is device and value.dtype == slot.dtype:
            return value, lod, host
        value = owner.download(value)
    host = _converted(slot, value)
    return host if device.xp is np else device.upload(host), lod, host


def _fitted(tensor: LoDTensor) -> LoDTensor:
    """An iterable loader's tensor, with the dtype and shape that the loader declares."""
    if tensor.source is None:
        return tensor
    (reader, number, slot), array, device = tensor.source, tensor.array, tensor.device
    try:
        shape = fit_shape(slot, array.shape, from_samples=False)
        if (host := array if device.xp is np else tensor.host) is not None:
            check_not_rounded(slot, host)  # collation has made the other checks of values
    except Misfit as misfit:
        sample = "" if misfit.row is None else f", sample {misfit.row}"
        raise ValueError(
            f"Reader {reader!r}, batch {number}{sample}: slot {slot}: {misfit}"
        ) from None
    if host is None and slot.dtype.kind in "iu":  # labels and ids are checked on the host
        host = device.download(array).astype(slot.dtype)
    with device.active():
        array = array.astype(slot.dtype, copy=False).reshape(shape)
    return LoDTensor(array, tensor.offsets, device, host)


def _converted(slot: Slot, value: Any) -> Array:
    """As in Fluid, an array keeps its shape. Lists and scalars take the declared one."""
    if not isinstance(value, np.ndarray) or not value.ndim:
        return to_slot(slot, value)
    if slot.shape and value.ndim != len(slot.shape):
        slot.warn_once(
            "shape", f"was given shape {list(value.shape)}, which is passed on as it is."
        )
    if value.dtype == slot.dtype:
        return np.asarray(value)
    return to_slot(replace(slot, shape=()), value)


def _check_tensor(var: Variable, tensor: LoDTensor) -> None:
    if tensor.array is None:
        raise ValueError(f"The tensor fed to {var.name!r} is empty. Call its set() first.")
    if tensor.offsets and not _lod_fits(tensor):
        raise ValueError(
            f"The tensor fed to {var.name!r} has {tensor.shape()[0]} rows, which its sequence "
            f"lengths {tensor.recursive_sequence_lengths()} do not add up to."
        )


def _lod_fits(tensor: LoDTensor) -> bool:
    if tensor.source is None:
        return tensor.has_valid_recursive_sequence_lengths()
    return bool(tensor.offsets[-1][-1] == tensor.array.shape[0])  # its reader has checked the rest


def _check_declared(var: Variable, value: Array, has_lod: bool) -> None:
    """Like Fluid, hold what is fed to `fluid.data` to its declaration."""
    declared = (-1, *var.shape[1:]) if has_lod else var.shape  # the LoD decides the rows
    if isinstance(value.dtype, np.dtype) and value.dtype != var.numpy_dtype:
        found = f"is {value.dtype}"
        fix = f"feed value.astype('{var.numpy_dtype}'), or declare dtype='{value.dtype}'"
    elif not agree(declared, value.shape):
        found, fix = (
            f"has shape {list(value.shape)}",
            "reshape it, or declare the shape that it has",
        )
    else:
        return
    raise ValueError(
        f"The value fed to {var.name!r} {found}, but the program expects "
        f"{var.numpy_dtype}{list(var.shape)}.\n  Declared at {var.origin}\n  Fix: {fix}."
    )


def split_rows(feed: Feed, places: int, whole: Sequence[str]) -> list[Feed]:
    """Fluid's rule: equal shares of rows, rounded up, so the last places may get fewer or none.

    The values named in `whole`, and single rows beside longer values, go to every place.
    """
    tensors = {name: _on_host(value) for name, value in feed.items()}
    counts = {name: len(lod[0]) - 1 if lod else len(rows) for name, (rows, lod) in tensors.items()}
    shared = {name for name in feed if name in whole or counts[name] == 1}
    sizes = {name: max(1, -(-counts[name] // places)) for name in feed if name not in shared}
    parts = {-(-counts[name] // size) for name, size in sizes.items()}
    if len(parts) > 1:
        raise ValueError(f"The fed values cannot be shared out alike. Their rows: {counts}.")
    return [
        {
            name: feed[name]
            if name in shared
            else _slice(*tensors[name], part * sizes[name], (part + 1) * sizes[name])
            for name in feed
        }
        for part in range(max([1, *parts]))
    ]


def _on_host(value: Any) -> tuple[Array, LoD]:
    if isinstance(value, LoDTensor):
        return np.array(_fitted(value)), value.offsets
    return (value if isinstance(value, list) or np.ndim(value) else [value]), ()


def _slice(rows: Array, lod: LoD, start: int, stop: int) -> Any:
    levels = []
    for offsets in lod:
        kept = offsets[start : stop + 1]
        levels.append([offset - kept[0] for offset in kept])
        start, stop = kept[0], kept[-1]
    return LoDTensor(rows[start:stop], levels) if lod else rows[start:stop]
