"""multiprocessing's locks and semaphores, for workers that cannot open them.

One made for the "fork" start method, Linux's default, has no name: only a fork can inherit it. So
a thread in the parent takes and releases it for each thread in a worker.
"""

import contextlib
import math
import os
import socket
import threading
import time
from functools import partial
from typing import Any

_SLICE_SECONDS = 0.25  # a wait is cut into these, so that the parent notices a worker's end


class Server:
    """Serves for as long as any process has `address` open."""

    def __init__(self) -> None:
        self._locks: list[Any] = []
        listener, self.address = socket.socketpair()
        _start(self._accept, listener)

    def add(self, lock: Any) -> tuple[int, int, int]:
        """What a RemoteLock needs to know of `lock`."""
        self._locks.append(lock._semlock)
        return len(self._locks) - 1, lock._semlock.kind, lock._semlock.maxvalue

    def _accept(self, listener: socket.socket) -> None:
        with listener:
            while descriptors := socket.recv_fds(listener, 1, 1)[1]:
                _start(self._serve, _connection(descriptors[0]))

    def _serve(self, connection: Any) -> None:
        with connection, contextlib.suppress(EOFError, OSError):
            while True:
                number, method, args = connection.recv()
                try:
                    answer = getattr(self._locks[number], method)(*args)
                except Exception as error:
                    answer = error
                connection.send(answer)
        for lock in self._locks:  # a worker that was ended must not leave the others waiting
            while lock.maxvalue == 1 and lock._is_mine():
                lock.release()


class Client:
    """A connection for each thread, because a lock belongs to the thread that took it."""

    def __init__(self, descriptor: int) -> None:
        self._address = socket.socket(fileno=descriptor)
        self._local = threading.local()

    def __del__(self) -> None:
        self._address.close()

    def call(self, number: int, method: str, *args: Any) -> Any:
        if not hasattr(self._local, "connection"):
            ours, theirs = socket.socketpair()
            with theirs:
                socket.send_fds(self._address, [b"."], [theirs.fileno()])
            self._local.connection = _connection(ours.detach())
        self._local.connection.send((number, method, args))
        answer = self._local.connection.recv()
        if isinstance(answer, Exception):
            raise answer
        return answer


class RemoteLock:
    """Takes the place of the `_multiprocessing.SemLock` inside a lock or semaphore."""

    name = None

    def __init__(self, client: Client, number: int, kind: int, maxvalue: int) -> None:
        self.kind, self.maxvalue = kind, maxvalue
        self._call = partial(client.call, number)
        for method in ("release", "_count", "_is_mine", "_get_value", "_is_zero"):
            setattr(self, method, partial(self._call, method))

    def acquire(self, block: bool = True, timeout: float | None = None) -> bool:
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while True:
            left = deadline - time.monotonic() if block else 0
            if self._call("acquire", block, min(left, _SLICE_SECONDS)):
                return True
            if left <= _SLICE_SECONDS:
                return False

    __enter__ = acquire

    def __exit__(self, *exception: object) -> None:
        self._call("release")


def connect(kind: Any, client: Client, facts: tuple[int, int, int]) -> Any:
    """In a worker: a lock of multiprocessing's class `kind` that stands for the parent's."""
    lock = kind.__new__(kind)
    lock._semlock = RemoteLock(client, *facts)
    lock._make_methods()
    return lock


def _connection(descriptor: int) -> Any:
    from multiprocessing.connection import Connection

    os.set_inheritable(descriptor, False)
    return Connection(descriptor)


def _start(target: Any, argument: Any) -> None:
    threading.Thread(target=target, args=[argument], name="feedline locks", daemon=True).start()
