"""Checks that code leaves no thread, process, descriptor or shared memory behind.

with no_leaks():
    ...  # start a loader, use it, drop it
"""

import contextlib
import gc
import threading
import time
from pathlib import Path

import psutil


def shared_segments():
    """How many of feedline's shared-memory segments this process has mapped."""
    maps = Path("/proc/self/maps")
    return maps.read_text().count("/memfd:feedline") if maps.exists() else 0


def resources():
    process = psutil.Process()
    return {
        "threads": threading.active_count(),
        "processes": len(process.children(recursive=True)),  # zombies too
        "descriptors": process.num_fds(),
        "segments": shared_segments(),
    }


def eventually(condition, timeout=10):
    """Whether `condition()` comes true in time. For states that no event announces."""
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


@contextlib.contextmanager
def no_leaks(timeout=10):
    """The counts must fall back to those at entry, with no help from the garbage collector.

    A batch that is still referenced keeps its segment, so drop batches before the block ends.
    """
    gc.collect()
    before = resources()

    def leaked():
        return {kind: n - before[kind] for kind, n in resources().items() if n > before[kind]}

    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
        assert eventually(lambda: not leaked(), timeout), f"left behind: {leaked()}"
    finally:
        if collecting:
            gc.enable()
