"""The life of a worker: load a function, answer tasks in order, and never outlive the parent."""

import contextlib
import faulthandler
import gc
import io
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from typing import Any, NoReturn

from feedline.reader.workers import sharing
from feedline.reader.workers.failures import Failure, worker_codec
from feedline.reader.workers.link import Link, Message
from feedline.reader.workers.lists import replacing_lists

# The tags of messages that are not tasks. A task's tag is its ticket, which is never negative.
DESCRIPTOR, PREPARE, LOAD, SLOW_TO_START = -1, -2, -3, -4
# The first element of an answer.
RETURNED, RAISED, UNPICKLABLE = range(3)

_SLOW_IMPORTS = frozenset({"jax", "tensorflow", "torch"})


def main() -> NoReturn:
    connection, lifeline = int(sys.argv[1]), int(sys.argv[2])
    for descriptor in (connection, lifeline):
        os.set_inheritable(descriptor, False)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    _die_with_parent(lifeline)
    faulthandler.register(signal.SIGURG, lifeline, all_threads=False)  # "where are you?"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # so that being killed loses no output
    with contextlib.suppress(EOFError, ConnectionError):
        _Server(Link(socket.socket(fileno=connection))).serve()
    if multiprocessing := sys.modules.get("multiprocessing.util"):
        multiprocessing._exit_function()  # sends what its queues hold, and lets go of proxies
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stdout.flush()
    os._exit(0)  # tearing down large libraries would keep the parent waiting


def _die_with_parent(lifeline: int) -> None:
    """Exit when the parent's end of `lifeline` closes, which happens however the parent ends."""
    if sys.platform == "linux":
        import fcntl

        # The kernel does the killing, so this works even while native code holds the GIL.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
        with contextlib.suppress(BlockingIOError):
            _exit_on_close(lifeline)  # it may have closed already
    else:
        threading.Thread(target=_exit_on_close, args=[lifeline], daemon=True).start()


def _exit_on_close(lifeline: int) -> None:
    with contextlib.suppress(ConnectionError):
        os.read(lifeline, 1)
    os._exit(1)


class _Server:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._function: Callable[..., Any] | Failure | None = None
        self._unprepared: Failure | None = None
        self._slow_to_start = False

    def serve(self) -> NoReturn:
        while True:
            messages = self._link.receive()
            while messages:
                self._handle(messages.pop(0))  # popped, so its shared memory is given back early

    def _handle(self, message: Message) -> None:
        if message.descriptor is not None:
            sharing.received.append(message.descriptor)
        elif message.tag == PREPARE:
            try:
                worker_codec.decode(message.parts)()
            except BaseException as error:
                self._unprepared = Failure.capture(error)
        elif message.tag == LOAD:
            gc.disable()  # as for the first imports: loading makes many objects and no garbage
            self._function = None
            with replacing_lists():
                self._function = self._unprepared or _load(message)
            while sharing.received:
                os.close(sharing.received.pop())
            gc.enable()
            self._link.send(LOAD, [])
        else:
            answer = _encode_answer(*self._run(message))
            if not self._slow_to_start and any(name in sys.modules for name in _SLOW_IMPORTS):
                self._slow_to_start = True
                self._link.send(SLOW_TO_START, [])
            self._link.send(message.tag, answer)

    def _run(self, task: Message) -> tuple[int, Any]:
        if not callable(self._function):
            return RAISED, self._function
        try:
            return RETURNED, self._function(*worker_codec.decode(task.parts))
        except BaseException as error:
            return RAISED, Failure.capture(error)


def _load(message: Message) -> Callable[..., Any] | Failure:
    try:
        function: Callable[..., Any] = worker_codec.decode(message.parts)
    except BaseException as error:
        error.add_note(
            "A worker process could not load its function or dataset. Workers are fresh "
            "interpreters: the modules that it uses must be importable from sys.path."
        )
        return Failure.capture(error)
    return function


def _encode_answer(outcome: int, value: Any) -> list[memoryview]:
    try:
        return worker_codec.encode((outcome, value))
    except Exception as error:
        culprit = type(_find_unpicklable(value)).__qualname__
        return worker_codec.encode((UNPICKLABLE, (culprit, Failure.capture(error))))


def _find_unpicklable(value: Any, depth: int = 8) -> Any:
    if depth and isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            try:
                worker_codec.encode(part)
            except Exception:
                return _find_unpicklable(part, depth - 1)
    return value
