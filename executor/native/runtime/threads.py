"""The process's helper threads, and how many of them a step may use."""

import ctypes
import math
import mmap
import os
import signal
import threading
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np

from feedline.executor.native.launch import SCRATCH_BYTES
from feedline.executor.native.llvm.compiler import load
from feedline.executor.native.llvm.target import host
from feedline.executor.native.runtime.sharing import (
    LINE,
    MAX_THREADS,
    Pool,
    Seat,
    c_functions,
    helper_source,
)

_ADDRESS = ctypes.c_void_p
_allocate = ctypes.PYFUNCTYPE(_ADDRESS, ctypes.c_size_t)(("PyMem_RawMalloc", ctypes.pythonapi))
_new_lock = ctypes.PYFUNCTYPE(_ADDRESS)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(ctypes.c_int, _ADDRESS, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)
_start_thread = ctypes.PYFUNCTYPE(ctypes.c_long, _ADDRESS, _ADDRESS)(
    ("PyThread_start_new_thread", ctypes.pythonapi)
)


def _lasting_memory(nbytes: int) -> int:
    """Never freed, because helpers outlive the interpreter."""
    if not (start := _allocate(nbytes + mmap.PAGESIZE)):
        raise MemoryError
    return int(start + -start % mmap.PAGESIZE)


class Helpers:
    """Threads of the system that Python knows nothing of. They start when first wanted."""

    def __init__(self) -> None:
        count = Pool.SEATS + MAX_THREADS * LINE
        self.address = _lasting_memory(8 * count)
        self._words = np.ctypeslib.as_array((ctypes.c_int64 * count).from_address(self.address))
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock, self._seats, self._most = threading.Lock(), 0, MAX_THREADS
        self._words[:] = 0
        self._words[Pool.KEY] = int.from_bytes(os.urandom(8), signed=True)
        for word, function in c_functions().items():
            self._words[word] = ctypes.cast(function, _ADDRESS).value
        self._add_seat()

    def ready(self) -> int:
        """How many threads a step may use now, the caller's included."""
        wanted = min(allowed_threads(), self._most)
        if wanted > self._seats:
            with self._lock:
                while min(wanted, self._most) > self._seats:
                    self._add_seat()
        return min(wanted, self._seats)

    def _add_seat(self) -> None:
        first = Pool.SEATS + self._seats * LINE
        seat = self._words[first : first + LINE]
        seat[Seat.NUMBER], seat[Seat.LOCK] = self._seats, (lock := _new_lock())
        _acquire(lock, 1)
        if self._seats:
            seat[Seat.SCRATCH] = _lasting_memory(SCRATCH_BYTES)
            if not _start(load(helper_source(host()), host()), seat.ctypes.data):
                self._most = self._seats  # the system allows no more threads
                return
        self._seats += 1


def _start(function: int, argument: int) -> bool:
    """With signals blocked, so that they go to the threads that wait for them."""
    if not hasattr(signal, "pthread_sigmask"):
        return bool(_start_thread(function, argument) != -1)
    faults = {signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - faults)
    try:
        return bool(_start_thread(function, argument) != -1)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


helpers = cache(Helpers)


def allowed_threads() -> int:
    """As many as BLAS may use at this moment, so that threadpoolctl limits both."""
    count = _fixed_limit()
    for blas_threads in _blas():
        count = min(count, blas_threads() or count)
    return count


@cache
def _blas() -> list[Callable[[], int | None]]:
    import threadpoolctl

    libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
    for library in libraries:  # so that asking does not give the GIL away
        library.dynlib = ctypes.PyDLL(library.filepath)
    return [library.get_num_threads for library in libraries]


@cache
def _fixed_limit() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1, *cpu_quotas(Path("/"))]
    if (asked := os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()).isdecimal():
        limits.append(int(asked) or MAX_THREADS)
    return min(limits)


if hasattr(os, "register_at_fork"):  # a child may be given cores of its own
    os.register_at_fork(after_in_child=_fixed_limit.cache_clear)


def cpu_quotas(root: Path) -> Iterator[int]:
    """The cores' worth of time that each control group around this process allows."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        # In a container the group's own folder is mounted as the top one.
        for folder in (root / "sys/fs/cgroup" / controllers / g for g in (group, *group.parents)):
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            numbers = " ".join(_text(folder / name) for name in files).split()
            if len(numbers) == 2 and all(n.isdecimal() and int(n) for n in numbers):
                yield math.ceil(int(numbers[0]) / int(numbers[1]))


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except (OSError, ValueError):
        return ""
