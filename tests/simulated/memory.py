"""Device memory from a pool for each stream, pinned host memory, and copies between the two."""

import math
import weakref
from types import SimpleNamespace

import numpy as np

from tests.simulated.machine import LOCK, call_site, current
from tests.simulated.signatures import like
from tests.simulated.streams import Device, current_timeline, timeline_of

POISON = 0xFF  # NaN as any float, -1 as any integer
BLOCKS = weakref.WeakValueDictionary()  # by address
PINNED = weakref.WeakValueDictionary()


def address(array):
    return array.__array_interface__["data"][0]


class Block:
    """Device memory. It keeps its access history from one owner to the next."""

    def __init__(self, size, device):
        self.bytes = np.empty(size, np.uint8)
        self.start, self.device = address(self.bytes), device
        self.last_write, self.last_reads = None, {}
        with LOCK:
            BLOCKS[self.start] = self

    def holds(self, ptr):
        return 0 <= ptr - self.start < self.bytes.size


def block_at(ptr):
    """For calls that take raw pointers. A device address is the address of `Block.bytes`."""
    with LOCK:
        for block in list(BLOCKS.values()):
            if block.holds(ptr):
                return block
    raise ValueError(f"{ptr:#x} is not a device pointer")


class Memory:
    """One allocation. When dropped it goes straight back to the pool of the stream it came from."""

    def __init__(self, nbytes):
        timeline = current_timeline()
        size = (nbytes // 512 + 1) * 512
        with LOCK:
            current().note("allocation", f"{nbytes} bytes")
            self.free_list = timeline.free_blocks.setdefault(size, [])
            self.block = self.free_list.pop() if self.free_list else Block(size, timeline.device)
        self.block.bytes.fill(POISON)
        self.ptr, self.size, self.device_id = self.block.start, nbytes, timeline.device

    def __del__(self):
        if hasattr(self, "block"):  # a test may have made the allocation fail
            self.free_list.append(self.block)


@like("cupy.cuda.MemoryPointer")
class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.device_id

    @property
    def device(self):
        return Device(self.device_id)

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)

    def _bytes(self, size):
        offset = self.ptr - self.mem.ptr
        if offset + size > self.mem.size:
            raise ValueError("The copy runs past the end of its allocation")
        return self.mem.block.bytes[offset : offset + size]

    def copy_from_device_async(self, src, size, stream=None):
        current().issue("copy", "copy", timeline_of(stream), [src.mem.block], [self.mem.block])
        self._bytes(size)[:] = src._bytes(size)


@like("cupy.get_default_memory_pool")
def get_default_memory_pool():
    """Its free blocks are kept, with the history that the checker needs."""
    return SimpleNamespace(
        free_all_blocks=lambda stream=None: None,
        total_bytes=lambda: sum(block.bytes.size for block in list(BLOCKS.values())),
    )


@like("cupy.cuda.alloc")
def alloc(size):
    return MemoryPointer(Memory(size), 0)


@like("cupy.cuda.PinnedMemory")
class PinnedMemory(bytearray):
    """Once dropped, it is freed or handed out again at once, whatever is in flight."""

    def __init__(self, size, flags=0):
        super().__init__(size)
        self.machine, self.transfers = current(), []
        self.start = address(np.frombuffer(self, np.uint8))
        with LOCK:
            self.machine.note("pinned_allocation", f"{size} bytes")
            PINNED[self.start] = self

    def __del__(self):
        for transfer in self.transfers:
            self.machine.violation(f"pinned memory was dropped during {transfer.operation}")


@like("cupy.cuda.PinnedMemoryPointer")
def PinnedMemoryPointer(mem, offset):
    return memoryview(mem)[offset:]


@like("cupyx.empty_pinned")
def empty_pinned(shape, dtype=float, order="C"):
    count = math.prod(shape) if np.iterable(shape) else shape
    memory = PinnedMemory(max(count * np.dtype(dtype).itemsize, 1))
    return np.ndarray(shape, dtype, buffer=memory, order=order)


def pinned_memory_of(host):
    start = address(host)
    with LOCK:
        for base, memory in list(PINNED.items()):
            if 0 <= start - base < len(memory):
                return memory
    return None


class Transfer:
    """A copy from or to pinned memory, in flight until the host has waited for it."""

    def __init__(self, operation, pinned, host, payload):
        self.operation, self.payload = operation, payload
        self.pinned, self.offset = weakref.ref(pinned), address(host) - pinned.start
        pinned.transfers.append(self)
        current().transfers.append(self)

    def finish(self):
        if (pinned := self.pinned()) is None:
            return
        pinned.transfers.remove(self)
        span = slice(self.offset, self.offset + len(self.payload))
        if self.operation.kind == "download":
            pinned[span] = self.payload
        elif pinned[span] != self.payload:
            pinned.machine.violation(f"pinned memory was rewritten during {self.operation}")


def start_transfer(operation, host, payload):
    """Track an asynchronous copy of `payload` from or to `host`, which has to be pinned."""
    if not host.size:
        return
    with LOCK:
        pinned = pinned_memory_of(host)
        if pinned is None or not host.flags.c_contiguous:
            current().violation(f"an asynchronous copy uses pageable memory at {call_site()}")
        else:
            Transfer(operation, pinned, host, payload)
