"""Puts the fake modules in the place of `cupy` and `cupyx`. Any name not listed here is missing."""

import sys
from contextlib import contextmanager
from types import ModuleType

from feedline.executor.cuda.device import open_cuda_device
from tests.simulated import functions, kernels, machine, memory, streams


def members(module, names):
    return {name: getattr(module, name) for name in names.split()}


# To add a module such as cupy.cuda.nccl, list it here after its parent. Calls on raw pointers go
# through `memory.block_at`, `streams.timeline_at` and `machine.current().issue`.
CONTENTS = {
    "cupy": {
        **functions.NAMES,
        **members(memory, "get_default_memory_pool"),
        **members(kernels, "RawKernel RawModule"),
        "__version__": "14.2.0",
    },
    "cupy.cuda": {
        **members(streams, "Device Event Stream"),
        **members(streams, "get_current_stream get_elapsed_time"),
        **members(memory, "MemoryPointer PinnedMemory PinnedMemoryPointer alloc"),
    },
    "cupy.cuda.runtime": {
        **members(streams, "CUDARuntimeError getDeviceCount getDeviceProperties setDevice"),
        "getDevice": streams.current_device,
        "hostAllocPortable": 1,
    },
    "cupy.cuda.driver": members(streams, "ctxGetCurrent"),
    "cupy.lib": {},
    "cupy.lib.stride_tricks": members(functions, "as_strided sliding_window_view"),
    "cupy.random": members(functions, "Generator default_rng"),
    "cupyx": members(memory, "empty_pinned"),
}


def build_modules():
    modules = {}
    for name, contents in CONTENTS.items():
        modules[name] = ModuleType(name)
        vars(modules[name]).update(contents)
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(modules[parent], child, modules[name])
    return modules


MODULES = build_modules()


def take_cupy_modules():
    names = [name for name in sys.modules if name.partition(".")[0] in ("cupy", "cupyx")]
    return {name: sys.modules.pop(name) for name in names}


@contextmanager
def simulate(device_count=2):
    """Within the block, CuPy is a fresh simulated machine. See its `drain()` for violations."""
    hidden = take_cupy_modules()
    sys.modules.update(MODULES)
    machine.machines.append(machine.Machine(device_count))
    open_cuda_device.cache_clear()
    try:
        yield machine.current()
    finally:
        open_cuda_device.cache_clear()
        machine.machines.pop()
        take_cupy_modules()
        sys.modules.update(hidden)
