"""Page-locked host memory, the only kind that a GPU can copy from while it computes."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.executor.cuda.runtime import on_device
from feedline.reader.engine.buffers import BufferPool

BUDGET_BYTES = 1 << 30

_block_addresses: set[int] = set()


def pinned_pool(device_id: int) -> BufferPool:
    """A pool for collation, so that a sample's one host copy is the one that the GPU reads."""

    def allocate(nbytes: int) -> NDArray[np.uint8]:
        import cupy

        # Not from CuPy's pool, which rounds up to a power of two and never gives memory back.
        with on_device(device_id):
            memory = cupy.cuda.PinnedMemory(nbytes, cupy.cuda.runtime.hostAllocPortable)
        block = np.frombuffer(cupy.cuda.PinnedMemoryPointer(memory, 0), np.uint8, nbytes)
        _block_addresses.add(block.ctypes.data)
        weakref.finalize(block, _block_addresses.discard, block.ctypes.data)
        return block

    return BufferPool(BUDGET_BYTES, allocate, min_bytes=0)


def is_pooled(array: NDArray[Any]) -> bool:
    """Whether `array` was collated into a pinned pool, and so can be uploaded where it lies."""
    return array.flags.c_contiguous and array.ctypes.data in _block_addresses


def pinned_copy(array: NDArray[Any]) -> NDArray[Any]:
    import cupyx

    copy: NDArray[Any] = cupyx.empty_pinned(array.shape, array.dtype.newbyteorder("="))
    np.copyto(copy, array)
    return copy


def as_pinned(array: NDArray[Any]) -> NDArray[Any]:
    return array if is_pooled(array) else pinned_copy(array)
