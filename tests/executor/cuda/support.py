"""Readers whose batches tell their own number, and a consumer that never waits for the GPU."""

import shutil

import numpy as np
import pytest

from feedline.executor.cuda.device import open_cuda_device
from feedline.executor.opening import open_source
from feedline.executor.places import CUDAPlace
from feedline.reader.engine.errors import EOFException
from feedline.reader.feeding import FeedReader, Slot
from tests.simulated.fixtures import use_real_gpu

try:
    from cupy.cuda import nvrtc

    nvrtc.getVersion()  # loads the library, which takes the real CuPy
except (ImportError, RuntimeError):
    nvrtc = None


def open_devices(machine, *ids):
    if max(ids) >= machine.device_count:
        pytest.skip(f"needs {max(ids) + 1} devices")
    return [open_cuda_device(CUDAPlace(i)) for i in ids]


def numbered_samples(count, rows=lambda number: 4):
    for number in range(count):
        yield [(np.full(3, number, "float32"), [number])] * rows(number)


def numbered_reader(source, capacity=2, **options):
    slots = [Slot("x", (-1, 3), "float32"), Slot("label", (-1, 1), "int64")]
    reader = FeedReader(slots, capacity, name="numbered", **options)
    reader.set_sample_lists(source)
    return reader


class Consumer:
    """Each step copies its batch on the device, where it stays until `numbers()` fetches it."""

    def __init__(self, reader, devices, seen=None):
        self.devices, self.seen = devices, [] if seen is None else seen
        self.source = open_source(reader, devices)

    def step(self):
        try:
            for device, batch in zip(self.devices, self.source.take(), strict=False):
                with device.active():
                    self.seen.append((device, batch.arrays[0] + batch.arrays[1]))
        finally:
            self.source.release()

    def run(self):
        with pytest.raises(EOFException):
            while True:
                self.step()

    def numbers(self):
        return [np.unique(device.download(total)).item() / 2 for device, total in self.seen]


needs_compiler = pytest.mark.skipif(
    not (use_real_gpu() or shutil.which("g++")), reason="generated kernels are run through g++"
)


def compile_with_nvrtc(machine):
    """Build for real cards every module that the simulated device was given."""
    if use_real_gpu():
        return
    if nvrtc is None:
        pytest.skip("needs CuPy and NVRTC")
    assert machine.modules
    for module in machine.modules:
        program = nvrtc.createProgram(module.code, "step.cu", [], [])
        try:
            nvrtc.compileProgram(program, ["-arch=sm_80", "-ftz=true", *module.options])
            assert nvrtc.getCUBIN(program).startswith(b"\x7fELF")
        except nvrtc.NVRTCError:
            pytest.fail(nvrtc.getProgramLog(program))
        finally:
            nvrtc.destroyProgram(program)
