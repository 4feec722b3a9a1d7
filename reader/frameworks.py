"""Moves batches to torch's and JAX's devices, which are recognised without importing either."""

import sys
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from feedline.reader.engine.epoch import Epoch
from feedline.reader.loader.collate import is_tensor, tensor_to_array
from feedline.reader.nest import flatten, map_leaves
from feedline.reader.prefetch import Positioned, Prefetcher


def prefetch_for_framework(
    batches: Iterable[Any], place: Any, stream: Any, timeout: float | None
) -> Prefetcher | None:
    """None unless `place` is a torch device, or a JAX device or sharding."""
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if torch and isinstance(place, torch.device):
        if place.type == "cuda":
            return _TorchCudaPrefetcher(batches, place, stream, timeout)
        move = partial(_to_torch, place)
    elif jax and isinstance(place, jax.Device | jax.sharding.Sharding):
        move = partial(_to_jax, place)
    else:
        return None
    if stream is not None:
        raise ValueError(f"{place} has no streams to choose from. Leave out `stream`.")
    return Prefetcher(batches, move, timeout)


class _TorchCudaPrefetcher(Prefetcher):
    """Copies on a stream of its own, so that the copy overlaps the loop's kernels."""

    def __init__(self, batches: Iterable[Any], device: Any, stream: Any, timeout: float | None):
        torch = sys.modules["torch"]
        if not torch.cuda.is_available():
            raise RuntimeError(f"torch cannot use {device} here. Pass torch.device('cpu').")
        if not (stream is None or isinstance(stream, torch.cuda.Stream)):
            raise TypeError(f"For a torch device, stream is a torch.cuda.Stream, not {stream!r}.")
        if device.index is None:  # each thread has its own current device
            device = torch.device("cuda", torch.cuda.current_device())
        self._device, self._stream = device, stream
        super().__init__(batches, partial(_copy_on, torch.cuda.Stream(device), device), timeout)

    def _take(self, epoch: Epoch[Any]) -> Positioned:
        torch = sys.modules["torch"]
        batch, state = super()._take(epoch)
        stream = self._stream or torch.cuda.current_stream(self._device)
        for leaf in flatten(batch):
            if isinstance(leaf, torch.Tensor) and leaf.device == self._device:
                leaf.record_stream(stream)  # or the next copy could reuse it under a queued kernel
        return batch, state


def _copy_on(stream: Any, device: Any, batch: Any) -> Any:
    with sys.modules["torch"].cuda.stream(stream):
        return _to_torch(device, batch)  # each copy waits for that stream, and for no other


def _to_torch(device: Any, batch: Any) -> Any:
    torch = sys.modules["torch"]

    def move(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            return leaf.to(device, copy=leaf.is_cpu)
        if not _is_numeric(leaf):
            return leaf
        if leaf.dtype.type.__module__ == "ml_dtypes":  # bfloat16 and the like, by their bits
            bits = move(leaf.view(f"u{leaf.itemsize}"))
            return bits.view(getattr(torch, leaf.dtype.name))
        array = np.require(leaf, leaf.dtype.newbyteorder("="), ["C", "W"])
        return torch.from_numpy(array).to(device, copy=True)

    return map_leaves(move, batch)


def _to_jax(place: Any, batch: Any) -> Any:
    jax = sys.modules["jax"]

    def move(leaf: Any) -> Any:
        if isinstance(leaf, jax.Array):
            return jax.device_put(leaf, place)
        array = _host_array(leaf) if is_tensor(leaf) else leaf
        if not _is_numeric(array):
            return leaf
        array = _narrowed(array)
        if getattr(place, "is_fully_addressable", True):
            return jax.device_put(array, place)
        return jax.make_array_from_process_local_data(place, array)

    return map_leaves(move, batch)


def _narrowed(array: Any) -> Any:
    """A copy, which JAX may read later or in place, of a type that JAX has."""
    dtype = sys.modules["jax"].dtypes.canonicalize_dtype(array.dtype.newbyteorder("="))
    copy = np.array(array, dtype)
    if dtype.kind in "iu" and dtype.itemsize < array.itemsize and not np.array_equal(copy, array):
        raise ValueError(
            f"A batch holds {array.dtype} values from {array.min()} to {array.max()}, which JAX "
            f"would cut to {dtype}. Call jax.config.update('jax_enable_x64', True) first."
        )
    return copy


def _host_array(tensor: Any) -> Any:
    torch = sys.modules.get("torch")
    if torch and tensor.dtype is torch.bfloat16:  # which NumPy has only through JAX
        return tensor.view(torch.int16).numpy().view(sys.modules["jax"].numpy.bfloat16)
    return tensor_to_array(tensor)


def _is_numeric(leaf: Any) -> bool:
    if not isinstance(leaf, np.ndarray):
        return False
    return leaf.dtype.kind in "biufc" or leaf.dtype.type.__module__ == "ml_dtypes"
