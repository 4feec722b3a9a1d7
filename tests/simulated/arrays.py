"""The device array: a wrapper around NumPy that the host can read only by waiting."""

import operator
from types import SimpleNamespace

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tests.simulated.machine import LOCK, call_site, current, merge
from tests.simulated.memory import POISON, Memory, MemoryPointer, address, start_transfer
from tests.simulated.signatures import like
from tests.simulated.streams import Device, current_timeline, timeline_at, timeline_of


@like("cupy.ndarray")
class ndarray:
    """`functions.py` adds the operators and the methods that compute."""

    __array_priority__ = 100
    __hash__ = None

    def __init__(self, shape, dtype=float, memptr=None, strides=None, order="C"):
        if np.dtype(dtype).kind not in "biufc":
            raise ValueError(f"Unsupported dtype {np.dtype(dtype)}")
        if memptr is None:
            if strides is not None:
                raise ValueError("memptr is required if strides is given.")
            count = np.broadcast_to(0, shape).size
            memptr = MemoryPointer(Memory(count * np.dtype(dtype).itemsize), 0)
        self._memory, offset = memptr.mem, memptr.ptr - memptr.mem.ptr
        self._host = np.ndarray(shape, dtype, self._block.bytes, offset, strides, order)
        if self.size and byte_bounds(self._host)[1] > memptr.mem.ptr + memptr.mem.size:
            raise ValueError("The view runs past the end of its allocation")
        self.base = None

    def _view(self, host):
        view = object.__new__(ndarray)
        view._memory, view.base = self._memory, self if self.base is None else self.base
        view._host = host
        if not host.flags.writeable:  # CuPy has no read-only arrays
            offset = address(host) - self._memory.ptr
            view._host = np.ndarray(host.shape, host.dtype, self._block.bytes, offset, host.strides)
        return view

    _block = property(lambda self: self._memory.block)
    shape = property(lambda self: self._host.shape)
    strides = property(lambda self: self._host.strides)
    dtype = property(lambda self: self._host.dtype)
    ndim = property(lambda self: self._host.ndim)
    size = property(lambda self: self._host.size)
    itemsize = property(lambda self: self._host.itemsize)
    nbytes = property(lambda self: self._host.nbytes)
    device = property(lambda self: Device(self._memory.device_id))
    T = property(lambda self: self._view(self._host.T))

    @property
    def data(self):
        return MemoryPointer(self._memory, address(self._host) - self._memory.ptr)

    @property
    def flags(self):
        flags = self._host.flags
        return SimpleNamespace(
            c_contiguous=flags.c_contiguous,
            f_contiguous=flags.f_contiguous,
            owndata=self.base is None,
        )

    @property
    def __cuda_array_interface__(self):
        stream = current_timeline().ptr or 1
        return {**self._host.__array_interface__, "version": 3, "stream": stream}

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __repr__(self):
        return f"<simulated array {self.shape} {self.dtype} on device {self._memory.device_id}>"

    def set(self, arr, stream=None):
        if not isinstance(arr, np.ndarray):
            raise TypeError("Only numpy.ndarray can be set to cupy.ndarray")
        if arr.dtype != self.dtype:
            raise TypeError(f"{arr.dtype} array cannot be set to {self.dtype} array")
        if arr.shape != self.shape:
            raise ValueError(f"Shape mismatch. Old shape: {self.shape}, new shape: {arr.shape}")
        if not self._host.flags.forc:
            raise RuntimeError("Cannot set to non-contiguous array")
        with LOCK:
            operation = current().issue("upload", "set", timeline_of(stream), [], [self._block])
            start_transfer(operation, arr, arr.tobytes())
            self._host[...] = arr

    def get(self, stream=None, order="C", out=None, blocking=True):
        if out is None:
            out = np.empty(self.shape, self.dtype, "F" if order == "F" else "C")
        elif (out.shape, out.dtype) != (self.shape, self.dtype):
            raise ValueError(f"{self!r} cannot be copied to {out.shape} {out.dtype}")
        with LOCK, self.device:
            timeline = timeline_of(stream)
            if not self._host.flags.c_contiguous:
                current().note("allocation", "a contiguous copy for get")
            operation = current().issue("download", "get", timeline, [self._block])
            if blocking:
                current().wait_for_stream("get", timeline)
                out[...] = self._host
            else:
                start_transfer(operation, out, self._host.tobytes())
                out.reshape(-1).view(np.uint8).fill(POISON)
        return out

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def tobytes(self, order="C"):
        return self.get().tobytes(order)

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __dlpack_device__(self):
        return 2, self._memory.device_id

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        """The consumer's stream waits for the current one, not for the one that filled `self`."""
        if stream != -1:
            with LOCK:
                producer = current_timeline()
                current().catch_up(producer)
                merge(timeline_at(stream or 0).clock, producer.clock)
        return SimpleNamespace(array=self)


def from_host(host):
    array = ndarray(host.shape, host.dtype)
    array._host[...] = host
    return array


def unwrap(value, arrays, allow_host=False):
    """`value` with NumPy arrays in place of the device arrays, which are added to `arrays`."""
    if isinstance(value, ndarray):
        arrays.append(value)
        return value._host
    if type(value) in (list, tuple):
        return type(value)(unwrap(item, arrays, allow_host) for item in value)
    if isinstance(value, np.ndarray) and not allow_host:
        raise TypeError(f"Unsupported type {type(value)}: upload it first")
    return value


def wrap(result, operands, fresh):
    """Device arrays for NumPy's `result`. Those that are not views are added to `fresh`."""
    if isinstance(result, list | tuple):
        items = [wrap(item, operands, fresh) for item in result]
        return items if isinstance(result, list) else tuple(items)
    if not isinstance(result, np.ndarray | np.generic):
        return result
    result = np.asarray(result)
    for operand in operands:
        if result is operand._host:
            return operand
    start = address(result)
    for operand in operands:
        if operand._block.holds(start):
            return operand._view(result)
    fresh.append(from_host(result))
    return fresh[-1]


def compute(name, function, args, kwargs=None, *, writes=(), allow_host=False, waits=False):
    """Run a NumPy function as a kernel on the current stream; one that gives views is free."""
    operands, fresh = [], []
    args = unwrap(args, operands, allow_host)
    kwargs = {key: unwrap(value, operands, allow_host) for key, value in (kwargs or {}).items()}
    try:
        with np.errstate(all="ignore"):
            result = wrap(function(*args, **kwargs), operands, fresh)
    except IndexError as error:
        if "out of bounds" in str(error) and len(operands) > 1:
            current().violation(f"CuPy would wrap the index silently at {call_site()}: {error}")
        raise
    if written := [array._block for array in (*writes, *fresh)]:
        read = [array._block for array in operands]
        current().issue("launch", name, current_timeline(), read, written)
    if waits:
        current().wait_for_stream(name, current_timeline())
    return result


def device_index(index):
    """An index whose lists and host arrays are uploaded, as CuPy does on every call."""
    parts = list(index) if isinstance(index, tuple) else [index]
    for position, part in enumerate(parts):
        if isinstance(part, list | np.ndarray):
            parts[position] = upload(np.asarray(part, None if len(part) else int))
    if not any(part is Ellipsis for part in parts):
        parts.append(Ellipsis)  # a[0] is a view, never a host scalar
    return tuple(parts), any(isinstance(p, ndarray) and p.dtype == bool for p in parts)


def upload(host, blocking=False):
    array = from_host(host)
    current().issue("upload", "asarray", current_timeline(), [], [array._block])
    if blocking:
        current().wait_for_stream("asarray", current_timeline())
    return array


def get_item(array, index):
    index, masked = device_index(index)
    return compute("getitem", operator.getitem, (array, index), waits=masked)


def set_item(array, index, value):
    index, masked = device_index(index)
    waits = masked and isinstance(value, ndarray)
    compute("setitem", operator.setitem, (array, index, value), writes=[array], waits=waits)


ndarray.__getitem__, ndarray.__setitem__ = get_item, set_item
