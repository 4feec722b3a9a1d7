"""What a function or dataset shares with its workers, where pickling alone would copy or refuse.

That is multiprocessing's values, arrays, locks, queues and proxies, torch's shared tensors, mapped
files, and arrays that view shared memory. Libraries are looked up here, never imported.
"""

import contextlib
import mmap
import os
import sys
import weakref
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

from feedline.reader.imports import when_imported
from feedline.reader.workers import locks
from feedline.reader.workers.lists import LongLists

# In a worker: the descriptors that came with the function that is being loaded.
received: list[int] = []


class Descriptor(NamedTuple):
    """Stands in a pickle for a descriptor that is sent beside it."""

    number: int

    def detach(self) -> int:
        return os.dup(received[self.number])


class _Rebuilt(NamedTuple):
    """Unpickles as `function(*args)`, once however often a pickle refers to it."""

    function: Any
    args: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.args


class Sharing:
    """Collects the descriptors for one pickle, which must be sent before the `with` ends.

    multiprocessing lets its objects be pickled only for a process that is starting, so meanwhile
    this takes the part of its `Popen`.
    """

    DupFd = Descriptor

    def __init__(self, lists: LongLists | None = None) -> None:
        self.lists = LongLists(lists)
        self.descriptors: list[int] = []
        self._files: dict[int, _Rebuilt | None] = {}  # by inode
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        if context := sys.modules.get("multiprocessing.context"):
            self._cleanup.callback(context.set_spawning_popen, context.get_spawning_popen())
            context.set_spawning_popen(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def duplicate_for_child(self, descriptor: int) -> int:
        self.descriptors.append(os.dup(descriptor))
        self._cleanup.callback(os.close, self.descriptors[-1])
        return len(self.descriptors) - 1

    def family(self) -> tuple[bytes | None, Descriptor | None]:
        """The arguments of `join_family`."""
        process = sys.modules.get("multiprocessing.process")
        trackers = sys.modules.get("multiprocessing.resource_tracker")
        tracker = trackers._resource_tracker._fd if trackers else None
        key = bytes(process.current_process().authkey) if process else None
        return key, None if tracker is None else self._send(tracker)

    def reduce(self, value: Any) -> Any:
        """How to pickle `value` so that it stays shared, or NotImplemented."""
        kind = type(value)
        if kind.__module__ == "numpy" and hasattr(kind, "strides"):
            return self._reduce_array(value)
        if kind.__module__ == "torch" and kind.__name__ == "Tensor":
            return _reduce_shared_tensor(value)
        if kind.__module__ == "multiprocessing.heap" and kind.__name__ == "Arena":
            return _open_arena, (kind, value.size, self._send(value.fd))
        synchronize = sys.modules.get("multiprocessing.synchronize")
        if synchronize and issubclass(kind, synchronize.SemLock) and not value._semlock.name:
            return locks.connect, (kind, self._lock_client, self._lock_server.add(value))
        reduction = sys.modules.get("multiprocessing.reduction")
        reducer = reduction and reduction.ForkingPickler._extra_reducers.get(kind)
        return (
            reducer(value) if reducer and _is_shared(value, reducer) else self.lists.reduce(value)
        )

    def _send(self, descriptor: int) -> Descriptor:
        return Descriptor(self.duplicate_for_child(descriptor))

    @cached_property
    def _lock_server(self) -> locks.Server:
        server = locks.Server()
        self._cleanup.enter_context(server.address)
        return server

    @cached_property
    def _lock_client(self) -> _Rebuilt:
        return _Rebuilt(_open_lock_client, (self._send(self._lock_server.address.fileno()),))

    def _reduce_array(self, array: Any) -> Any:
        """A view of a mapped file or of shared memory becomes a view of the same in the worker."""
        numpy, root = sys.modules["numpy"], array
        while isinstance(root.base, numpy.ndarray):
            root = root.base
        if root.base is None or not array.size or array.dtype.hasobject:
            return NotImplemented
        mapped = isinstance(root, numpy.memmap) and isinstance(root.base, mmap.mmap)
        if mapped and root.mode != "c" and root.filename and os.path.exists(root.filename):
            mode = "r" if root.mode == "r" else "r+"
            file = (root.filename, "u1", mode, root.offset, root.nbytes)
            found = _Rebuilt(numpy.memmap, file), array.ctypes.data - root.ctypes.data
        elif (shared := self._find_shared(array.ctypes.data)) is not None:
            found = shared
        else:
            return NotImplemented
        return numpy.ndarray, (array.shape, array.dtype, *found, array.strides)

    def _find_shared(self, address: int) -> tuple[_Rebuilt, int] | None:
        """The open file that is mapped at `address` for shared writing, and the offset in it."""
        for start, stop, offset, inode, path in self._mappings:
            if start <= address < stop:
                if inode not in self._files:
                    self._files[inode] = self._find_file(inode, path)
                file = self._files[inode]
                return None if file is None else (file, offset + address - start)
        return None

    def _find_file(self, inode: int, path: str) -> _Rebuilt | None:
        for name in os.listdir("/proc/self/fd"):
            with contextlib.suppress(OSError):  # another thread has closed it
                link = f"/proc/self/fd/{name}"
                if os.readlink(link) == path and os.stat(link).st_ino == inode:
                    return _Rebuilt(_map_file, (self._send(int(name)),))
        return None

    @cached_property
    def _mappings(self) -> list[tuple[int, int, int, int, str]]:
        """Only Linux lists them. Elsewhere a view of shared memory is copied."""
        found = []
        with contextlib.suppress(OSError), open("/proc/self/maps", errors="replace") as lines:
            for line in lines:
                if " rw-s " in line:
                    span, _, offset, _, inode, *path = line.rstrip("\n").split(maxsplit=5)
                    start, stop = (int(end, 16) for end in span.split("-"))
                    found.append((start, stop, int(offset, 16), int(inode), "".join(path)))
        return found


def join_family(key: bytes | None, tracker: Descriptor | None) -> None:
    """In a worker: use the parent's managers and resource tracker, as a spawned process does.

    A tracker of its own would delete the parent's named shared memory when the worker ends.
    """
    if key is not None:
        when_imported("multiprocessing", partial(_use_key, key))
    if tracker is not None and not _trackers:
        _trackers.append(tracker.detach())
        when_imported("multiprocessing.resource_tracker", _use_tracker)


_trackers: list[int] = []


def _use_key(key: bytes) -> None:
    sys.modules["multiprocessing"].current_process().authkey = key


def _use_tracker() -> None:
    tracker = sys.modules["multiprocessing.resource_tracker"]._resource_tracker
    if tracker._fd is None:
        tracker._fd = _trackers[0]


def _is_shared(value: Any, reducer: Any) -> bool:
    """Reducers are registered by type, and some would move a private value to shared memory."""
    if reducer.__module__ == "multiprocessing.sharedctypes":
        return hasattr(value, "_wrapper")
    if type(value).__name__ == "UntypedStorage":
        return bool(value.device.type == "cpu" and value.is_shared())
    return bool(reducer.__module__ == "multiprocessing.connection")


def _reduce_shared_tensor(tensor: Any) -> Any:
    if not (tensor.is_cpu and tensor.layout is sys.modules["torch"].strided and tensor.is_shared()):
        return NotImplemented
    layout = tensor.storage_offset(), tuple(tensor.shape), tensor.stride()
    return _view_storage, (tensor.untyped_storage(), tensor.dtype, tensor.requires_grad, *layout)


def _view_storage(storage: Any, dtype: Any, requires_grad: bool, *layout: Any) -> Any:
    tensor = sys.modules["torch"].empty(0, dtype=dtype).set_(storage, *layout)
    return tensor.requires_grad_(requires_grad)


def _open_arena(kind: Any, size: int, descriptor: Descriptor) -> Any:
    """multiprocessing would never close the descriptor, and a worker loads once an epoch."""
    arena = kind(size, descriptor.detach())
    weakref.finalize(arena, os.close, arena.fd)
    return arena


def _open_lock_client(descriptor: Descriptor) -> locks.Client:
    return locks.Client(descriptor.detach())


def _map_file(descriptor: Descriptor) -> mmap.mmap:
    return mmap.mmap(received[descriptor.number], 0)
