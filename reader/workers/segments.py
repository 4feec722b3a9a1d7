"""Shared memory that has no name, so that none is left behind however a process dies."""

import ctypes
import functools
import mmap
import os
import sys
import weakref
from collections.abc import Callable, Sequence

Span = tuple[int, int]

_ALIGNMENT = 64


@functools.cache
def _libc() -> ctypes.CDLL:
    """The mmap module keeps a descriptor for each mapping, which would be one per batch kept."""
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_ssize_t
    libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
    libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    return libc


class Segment:
    """A mapping of a memory file. It lasts for as long as this object or any view of it."""

    def __init__(self, descriptor: int, *, copy_on_write: bool = False) -> None:
        self.size = os.fstat(descriptor).st_size
        # Recycled segments are used whole, and one call maps pages faster than a fault for each.
        shared = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)
        flags = mmap.MAP_PRIVATE if copy_on_write else shared
        access = mmap.PROT_READ | mmap.PROT_WRITE
        self._address: int = _libc().mmap(None, self.size, access, flags, descriptor, 0)
        if self._address == -1:
            code = ctypes.get_errno()
            raise OSError(code, f"Cannot map {self.size:,} shared bytes: {os.strerror(code)}")
        self._type = ctypes.c_char * self.size
        _when_dropped(self, _libc().munmap, self._address, self.size)

    def views(
        self, spans: Sequence[Span], on_release: Callable[[], object] | None = None
    ) -> list[memoryview]:
        """Views of the spans. `on_release` is called once nothing refers to any of them."""
        holder = self._type.from_address(self._address)
        vars(holder)["segment"] = self
        if on_release is not None:
            _when_dropped(holder, on_release)
        whole = memoryview(holder).cast("B")
        return [whole[start:stop] for start, stop in spans]


def _when_dropped(owner: object, action: Callable[..., object], *args: object) -> None:
    weakref.finalize(owner, action, *args).atexit = False


def lay_out(parts: Sequence[memoryview]) -> list[Span]:
    """Aligned places for the parts, one after another."""
    spans, start = [], 0
    for part in parts:
        spans.append((start, start + part.nbytes))
        start += part.nbytes + -part.nbytes % _ALIGNMENT
    return spans


def _memory_file() -> int:
    """conda-forge's Python is built for a C library too old to have the call, but runs on ours."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("feedline")
    import ctypes

    close_on_exec = 1
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"feedline", close_on_exec)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def create(size: int) -> int:
    """The descriptor of a new memory file.

    Its pages are reserved now, so a shortage is an OSError here and not a SIGBUS on first use.
    """
    if sys.platform == "linux":
        descriptor = _memory_file()  # not limited by the size of /dev/shm
    else:
        import tempfile

        with tempfile.TemporaryFile(prefix="feedline") as file:
            descriptor = os.dup(file.fileno())
    try:
        if sys.platform == "linux":
            os.posix_fallocate(descriptor, 0, size)
        else:
            os.ftruncate(descriptor, size)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def store(parts: Sequence[memoryview]) -> tuple[int, list[Span]]:
    """A new memory file that holds the parts, and their places in it."""
    spans = lay_out(parts)
    descriptor = create(spans[-1][1])
    try:
        for part, (start, _) in zip(parts, spans, strict=True):
            done = 0
            while done < part.nbytes:
                done += os.pwrite(descriptor, part[done:], start + done)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor, spans
