"""Devices, streams and events. The current device and its current stream are per thread."""

import time

from tests.simulated.machine import LOCK, call_site, current, merge
from tests.simulated.signatures import like


class CUDARuntimeError(RuntimeError):
    pass


def thread_stack(key):
    return vars(current().local).setdefault(str(key), [])


@like("cupy.cuda.runtime.getDeviceCount")
def getDeviceCount():
    if not current().device_count:
        raise CUDARuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
    return current().device_count


@like("cupy.cuda.runtime.getDeviceProperties")
def getDeviceProperties(device):
    return {"name": b"Simulated device"}


def current_device():
    entered = thread_stack("devices")
    return entered[-1] if entered else 0


@like("cupy.cuda.runtime.setDevice")
def setDevice(device):
    if not 0 <= device < getDeviceCount():
        raise CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
    thread_stack("devices")[-1:] = [device]


@like("cupy.cuda.driver.ctxGetCurrent")
def ctxGetCurrent():
    """Every thread has a context here, so that one which relies on a device left over fails."""
    return current_device() + 1


@like("cupy.cuda.get_current_stream")
def get_current_stream(device_id=-1):
    in_use = thread_stack(("in use", current_device() if device_id == -1 else device_id))
    return in_use[0] if in_use else Stream.null


def current_timeline():
    return get_current_stream()._timeline


def timeline_at(ptr):
    """The stream behind a raw handle. 0 and DLPack's 1 are the current device's null stream."""
    if ptr in (0, 1):
        return current().null[current_device()]
    for timeline in current().timelines:
        if timeline.ptr == ptr:
            return timeline
    raise CUDARuntimeError(f"cudaErrorInvalidResourceHandle: {ptr} is not a stream")


def timeline_of(stream):
    """Where a call with a `stream=None` argument goes."""
    timeline = (stream or get_current_stream())._timeline
    if timeline.device != current_device():
        current().violation(f"{timeline} is used under device {current_device()} at {call_site()}")
    return timeline


@like("cupy.cuda.Device")
class Device:
    def __init__(self, device=None):
        self.id = current_device() if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __hash__(self):
        return self.id

    def __enter__(self):
        if not 0 <= self.id < getDeviceCount():
            raise CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        thread_stack("devices").append(self.id)
        return self

    def __exit__(self, *error):
        thread_stack("devices").pop()

    def use(self):
        setDevice(self.id)
        return self

    def synchronize(self):
        for timeline in list(current().timelines):
            if timeline.device == self.id:
                current().wait_for_stream("Device.synchronize", timeline)


@like("cupy.cuda.Event")
class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self._machine, self._device, self._timed = current(), current_device(), not disable_timing
        self._clock, self._time = {}, None  # an event that was never recorded counts as complete

    def record(self, stream=None):
        timeline = (stream or get_current_stream())._timeline
        if timeline.device != self._device:
            raise CUDARuntimeError("cudaErrorInvalidResourceHandle: event of another device")
        with LOCK:
            if not self._machine.is_omitted():
                self._machine.catch_up(timeline)
                self._clock = self._machine.note("record", "Event.record", timeline).clock
                self._time = time.perf_counter()

    def synchronize(self):
        if not self._machine.is_omitted():
            self._machine.wait("Event.synchronize", self._clock)

    @property
    def done(self):
        """The slowest GPU there could be: nothing is done until the host has waited for it."""
        return self._machine.has_passed(self._clock)


@like("cupy.cuda.get_elapsed_time")
def get_elapsed_time(start_event, end_event):
    if not all(e._timed and e._time and e.done for e in (start_event, end_event)):
        raise CUDARuntimeError("cudaErrorNotReady: both events must be timed and complete")
    return (end_event._time - start_event._time) * 1000


@like("cupy.cuda.Stream")
class Stream:
    def __init__(self, null=False, non_blocking=False, ptds=False):
        self.ptr, self.device_id = 0, -1
        if not null:
            self._own = current().new_timeline(current_device(), blocking=not non_blocking)
            self.ptr, self.device_id = self._own.ptr, self._own.device

    @classmethod
    def from_external(cls, obj):
        stream, (_, ptr) = cls(null=True), obj.__cuda_stream__()
        stream.ptr, stream._own = ptr, timeline_at(ptr)
        return stream

    @property
    def _timeline(self):
        return self._own if self.ptr else timeline_at(0)

    def use(self):
        if self.device_id not in (-1, current_device()):
            raise RuntimeError(f"This stream was not created on device {current_device()}")
        thread_stack(("in use", current_device()))[:] = [self]
        return self

    def __enter__(self):
        thread_stack(current_device()).append(self.use())
        return self

    def __exit__(self, *error):
        """As in CuPy, the stream of the enclosing block comes back, whatever `use` had chosen."""
        entered = thread_stack(current_device())
        entered.pop()
        thread_stack(("in use", current_device()))[:] = entered[-1:]

    def record(self, event=None):
        event = event or Event(block=False, disable_timing=True)
        event.record(self)
        return event

    def wait_event(self, event):
        with LOCK:
            if not current().is_omitted():
                merge(self._timeline.clock, event._clock)
                current().note("wait", "Stream.wait_event", self._timeline)

    def synchronize(self):
        if not current().is_omitted():
            current().wait_for_stream("Stream.synchronize", self._timeline)

    @property
    def done(self):
        return current().has_passed(self._timeline.clock)


Stream.null = Stream(null=True)
