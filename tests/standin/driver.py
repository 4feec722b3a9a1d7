"""The calls of the CUDA runtime and driver that CuPy makes. Work is done as it is issued."""

import ctypes
import itertools
import os
import threading
import time

from tests.simulated.machine import LOCK, Machine, merge
from tests.standin import capsules
from tests.standin.memory import Memory, Upload
from tests.standin.ptx.build import Kernel, build, build_ptx

IS_DRY = bool(os.environ.get("FEEDLINE_STANDIN_DRY"))
MEMORY_BYTES = 16 << 30
NOT_READY = 600
# An A100's: the compute capability, multiprocessors, threads in a block, shared memory, the warp.
ATTRIBUTES = {75: 8, 76: 0, 16: 108, 1: 1024, 8: 49152, 10: 32}

machine = Machine(int(os.environ.get("FEEDLINE_STANDIN_DEVICES", "2")))
memory = Memory(machine)
contexts = set()  # the devices on which the process has opened one

_thread = threading.local()
_handles = itertools.count(0x1000, 0x10)
_objects = {}  # by handle: streams, the clocks and times of events, modules and kernels
_RUNTIME, _DRIVER = {}, {}
_DESTRUCTORS = "free freeHost streamDestroy eventDestroy"


def _entry(table, *names):
    def register(function):
        table.update(dict.fromkeys(names or [function.__name__], function))
        return function

    return register


def _handle(value):
    _objects[handle := next(_handles)] = value
    return handle


def context():
    """The current device. As in CUDA, a thread's first real work opens a context on device 0."""
    contexts.add(vars(_thread).setdefault("device", 0))
    return _thread.device


def timeline(stream):
    device = context()
    return _objects[stream] if stream > 2 else machine.null[device]


@_entry(_RUNTIME)
def getDevice():
    return getattr(_thread, "device", 0)


@_entry(_RUNTIME)
def setDevice(device):
    _thread.device = device
    context()


@_entry(_RUNTIME)
def _ensure_context():
    context()


@_entry(_DRIVER)
def ctxGetCurrent():
    return getattr(_thread, "device", -1) + 1


@_entry(_RUNTIME)
def malloc(nbytes):
    return memory.allocate(nbytes, context())


@_entry(_RUNTIME)
def hostAlloc(nbytes):
    context()
    return memory.allocate(nbytes, None)


@_entry(_RUNTIME)
def memcpyAsync(target, source, nbytes, direction, stream):
    origin, destination = memory.find(source), memory.find(target)
    from_device, to_device = (a is not None and a.device is not None for a in (origin, destination))
    kind = "copy" if from_device and to_device else "upload" if to_device else "download"
    ranges = [(source, source + nbytes, False), (target, target + nbytes, True)]
    with LOCK:
        operation = memory.issue(kind, kind, timeline(stream), ranges)
        ctypes.memmove(target, source, nbytes)
        if kind == "upload" and origin is not None:
            Upload(machine, operation, source, nbytes)


@_entry(_RUNTIME)
def memcpy(target, source, nbytes, direction):
    memcpyAsync(target, source, nbytes, direction, 0)
    streamSynchronize(0)


@_entry(_RUNTIME)
def memcpyPeerAsync(target, target_device, source, source_device, nbytes, stream):
    memcpyAsync(target, source, nbytes, None, stream)


@_entry(_RUNTIME)
def memsetAsync(target, value, nbytes, stream):
    memory.issue("launch", "memset", timeline(stream), [(target, target + nbytes, True)])
    ctypes.memset(target, value, nbytes)


@_entry(_RUNTIME)
def memset(target, value, nbytes):
    memsetAsync(target, value, nbytes, 0)


@_entry(_RUNTIME, "streamCreateWithFlags", "streamCreateWithPriority")
def create_stream(non_blocking):
    return _handle(machine.new_timeline(context(), blocking=not non_blocking))


@_entry(_RUNTIME)
def streamCreate():
    return create_stream(False)


@_entry(_RUNTIME)
def streamSynchronize(stream):
    machine.wait_for_stream("Stream.synchronize", timeline(stream))


@_entry(_RUNTIME)
def streamQuery(stream):
    return 0 if machine.has_passed(timeline(stream).clock) else NOT_READY


@_entry(_RUNTIME)
def deviceSynchronize():
    for each in [each for each in machine.timelines if each.device == context()]:
        machine.wait_for_stream("Device.synchronize", each)


@_entry(_RUNTIME, "eventCreate", "eventCreateWithFlags")
def create_event():
    context()
    return _handle(({}, None))


@_entry(_RUNTIME)
def eventRecord(event, stream):
    with LOCK:
        machine.catch_up(line := timeline(stream))
        _objects[event] = machine.note("record", "Event.record", line).clock, time.perf_counter()


@_entry(_RUNTIME)
def streamWaitEvent(stream, event):
    with LOCK:
        merge(timeline(stream).clock, _objects[event][0])


@_entry(_RUNTIME)
def eventSynchronize(event):
    context()
    machine.wait("Event.synchronize", _objects[event][0])


@_entry(_RUNTIME)
def eventQuery(event):
    """The slowest GPU there could be: nothing is done until the host has waited for it."""
    return 0 if machine.has_passed(_objects[event][0]) else NOT_READY


@_entry(_RUNTIME)
def eventElapsedTime(start, end):
    return (_objects[end][1] - _objects[start][1]) * 1000


@_entry(_DRIVER)
def moduleLoadData(image):
    context()
    return _handle(build_ptx(image.rstrip(b"\0").decode()))


@_entry(_DRIVER)
def moduleGetFunction(module, name):
    return _handle(Kernel(_objects[module], name))


@_entry(_DRIVER)
def launchKernel(kernel, gx, gy, gz, bx, by, bz, shared_bytes, stream, parameters):
    kernel = _objects[kernel]
    if not (0 < gx < 2**31 and 0 < bx * by * bz <= 1024):
        machine.violation(f"the launch of {kernel.name} is outside CUDA's limits")
    with LOCK:
        accesses = kernel.run((gx, gy, gz, bx, by, bz), parameters)
        memory.issue("launch", kernel.name, timeline(stream), accesses)


_RUNTIME |= {
    "getDeviceCount": lambda: machine.device_count,
    "getDeviceProperties": lambda device: {"name": b"Stand-in driver", "warpSize": 32},
    "deviceGetAttribute": lambda attribute, device: ATTRIBUTES.get(attribute, 0),
    "driverGetVersion": lambda: 13000,
    "runtimeGetVersion": lambda: 13000,
    "_getCUDAMajorVersion": lambda: 13,
    "memGetInfo": lambda: (MEMORY_BYTES, MEMORY_BYTES),
    "deviceCanAccessPeer": lambda device, peer: 0,
    "deviceEnablePeerAccess": lambda peer: None,
    "_deviceEnsurePeerAccess": lambda peer: None,
    "streamIsCapturing": lambda stream: 0,
    "pointerGetMemoryType": lambda pointer: 0,
}
_DRIVER |= {
    "funcGetAttribute": lambda attribute, kernel: 1024,
    "funcSetAttribute": lambda kernel, attribute, value: None,
}
if IS_DRY:
    _RUNTIME |= dict.fromkeys(["memcpyAsync", "memcpy", "memsetAsync", "memset"], lambda *_: None)
    _DRIVER |= dict.fromkeys(["moduleLoadData", "moduleGetFunction"], lambda *_: 1)
    _DRIVER["launchKernel"] = lambda *_: None

_RETURNS_NONE = """
extern char _Py_NoneStruct;
void Py_IncRef(void*);
void* none(void) { Py_IncRef(&_Py_NoneStruct); return &_Py_NoneStruct; }
"""


def install():
    from cupy_backends.cuda.api import runtime

    _install(runtime, _RUNTIME, _DESTRUCTORS)
    from cupy_backends.cuda.api import driver

    _install(driver, _DRIVER, "moduleUnload")


def _install(module, functions, destructors):
    for name, function in functions.items():
        capsules.replace(module, name, function)
    for name in destructors.split():
        capsules.silence(module, name, build(_RETURNS_NONE).none)
