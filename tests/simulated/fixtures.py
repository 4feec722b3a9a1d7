"""The fixtures that put a CUDA device under a test."""

import os
import sys
from contextlib import contextmanager

import pytest

from feedline.executor.cuda.device import open_cuda_device
from feedline.executor.cuda.runtime import require_devices


def use_real_gpu():
    return os.environ.get("FEEDLINE_TEST_GPU") == "1"


def use_standin():
    return os.environ.get("FEEDLINE_TEST_STANDIN") == "1"


class RealMachine:
    def __init__(self):
        self.device_count = require_devices()

    def recording(self):
        pytest.skip("only the simulated device logs its operations")

    @contextmanager
    def allocations(self):
        """The sizes that this thread asks CuPy's pool for."""
        import cupy

        found = []

        class Counter(cupy.cuda.MemoryHook):
            def malloc_preprocess(self, size, **_):
                found.append(size)

        with Counter():
            yield found


@contextmanager
def real_devices():
    """As on the simulation, a test gets streams and pinned pools that no other has used."""
    machine = RealMachine()
    import cupy

    open_cuda_device.cache_clear()
    yield machine
    for number in range(machine.device_count):
        cupy.cuda.Device(number).synchronize()  # a kernel's fault fails the test that launched it
    if use_standin():
        fail_on_violations(sys.modules["tests.standin.driver"].machine)


def fail_on_violations(machine):
    violations = machine.drain()
    machine.violations.clear()
    if violations:
        pytest.fail("\n".join(violations[:10]), pytrace=False)


@contextmanager
def checked_simulation():
    from tests.simulated.modules import simulate

    with simulate() as machine:
        yield machine
        fail_on_violations(machine)


@pytest.fixture
def cuda():
    """Two simulated devices, on which any violation fails the test; or the real ones.

    `cuda.device_count` is how many there are, and `with cuda.recording() as log` collects the
    operations issued in the block. `cuda.allocations()` does the like for a thread's allocations,
    on real devices too. Import `cupy` inside the test.
    """
    with real_devices() if use_real_gpu() else checked_simulation() as machine:
        yield machine
