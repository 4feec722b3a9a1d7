"""The parent's handle on one worker process: starting it, asking where it is, and ending it."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from feedline.reader import ranks
from feedline.reader.workers.child import DESCRIPTOR, PREPARE
from feedline.reader.workers.link import Link
from feedline.reader.workers.pickling import Codec
from feedline.reader.workers.sharing import join_family

_GRACE_SECONDS = 0.25
# Imports make many objects and no garbage, so the collector is off until the function is loaded.
_PROGRAM = (
    "import gc, sys; gc.disable(); sys.path[:] = sys.argv[3:]; "
    "from feedline.reader.workers.child import main; main()"
)
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)
# With these, a worker that imports MPI would claim its parent's place in the job.
_LAUNCHER_PREFIXES = ("PMI_", "PMIX_", "OMPI_", "HYDRA_", "HYDI_")


class Worker:
    """A fresh interpreter. A fork would inherit CUDA contexts, OpenMP pools and held locks."""

    def __init__(self, index: int) -> None:
        if os.name != "posix":
            raise NotImplementedError(
                "Worker processes need Linux or macOS. Use threads, or num_workers=0."
            )
        self.index = index
        self.codec = Codec()
        self.tickets: set[int] = set()  # tasks not yet answered
        self.loaded_at: float | None = None  # None until it has imported what its function needs
        self._environment = _environment()
        self.died_at: float | None = None
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as on_error:
            connection, their_connection = socket.socketpair()
            on_error.enter_context(connection)
            theirs.enter_context(their_connection)
            self._lifeline, their_lifeline = socket.socketpair()
            on_error.enter_context(self._lifeline)
            theirs.enter_context(their_lifeline)
            self.process = _launch(
                [their_connection.fileno(), their_lifeline.fileno()], self._environment
            )
            on_error.pop_all()
        connection.setblocking(False)
        self.link = Link(connection)

    def __str__(self) -> str:
        return f"worker {self.index} (pid {self.process.pid})"

    def prepare(self, descriptors: list[int], family: tuple[Any, ...]) -> None:
        """Before each function: a kept worker must find things as a new one would."""
        self.loaded_at = None
        before, now = self._environment, _environment()
        changed = {name: now.get(name) for name, _ in before.items() ^ now.items()}
        self._environment = now
        for descriptor in descriptors:
            self.link.send_descriptor(DESCRIPTOR, descriptor)
        settings = sys.argv, sys.path, _working_folder(), changed, ranks.current(), family
        self.link.send(PREPARE, self.codec.encode(partial(_prepare, *settings)))

    def send(self, tag: int, parts: Sequence[memoryview]) -> None:
        with contextlib.suppress(ConnectionError):  # reading finds the death, after the last answer
            self.link.send(tag, parts)

    def stack(self) -> str:
        """The worker's Python stack at this moment, or "" if it does not answer."""
        text = b""
        with contextlib.suppress(OSError, ValueError):
            poller = select.poll()
            poller.register(self._lifeline, select.POLLIN)
            self.process.send_signal(signal.SIGURG)
            while poller.poll(50 if text else 300) and (more := self._lifeline.recv(65536)):
                text += more
        own_folder = os.path.dirname(__file__)
        lines = text.decode(errors="replace").splitlines()[1:-1]
        return "\n".join(line for line in reversed(lines) if own_folder not in line)

    def fate(self) -> str:
        """How the process ended."""
        code = self.process.returncode
        if code >= 0:
            return f"exited with code {code}"
        names = {known.value: known.name for known in signal.Signals}
        hint = ", which is often the out-of-memory killer" if -code == signal.SIGKILL else ""
        return f"was killed by signal {-code} ({names.get(-code, 'unnamed')}){hint}"

    def release(self) -> None:
        self.link.close()
        self._lifeline.close()


def stop(workers: Sequence[Worker]) -> None:
    """Ask the workers to leave, kill those that do not leave at once, and reap them all."""
    deadline = time.monotonic() + _GRACE_SECONDS
    try:
        for worker in workers:
            worker.link.close()
        for worker in workers:
            with contextlib.suppress(subprocess.TimeoutExpired):
                worker.process.wait(deadline - time.monotonic())
    finally:
        for worker in workers:
            worker.process.kill()
            worker.release()
        for worker in workers:
            with contextlib.suppress(subprocess.TimeoutExpired):  # stuck in the kernel, on NFS say
                worker.process.wait(2)


def _environment() -> dict[str, str]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(_LAUNCHER_PREFIXES)}
    return inherited | dict.fromkeys(_THREAD_VARIABLES, "1")


def _working_folder() -> str | None:
    with contextlib.suppress(FileNotFoundError):
        return os.getcwd()
    return None


def _launch(descriptors: list[int], environment: dict[str, str]) -> "subprocess.Popen[bytes]":
    flags = ["-O"] * sys.flags.optimize + [f"-W{option}" for option in sys.warnoptions]
    flags += ["-X", f"utf8={sys.flags.utf8_mode}"]
    command = [sys.executable, *flags, "-c", _PROGRAM, *map(str, descriptors + sys.path)]
    # The child inherits the mask, so Ctrl-C cannot reach it before it has chosen to ignore it.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return subprocess.Popen(
            command, stdin=subprocess.DEVNULL, pass_fds=descriptors, env=environment
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _prepare(
    argv: list[str],
    path: list[str],
    folder: str | None,
    variables: dict[str, str | None],
    group: ranks.Ranks,
    family: tuple[Any, ...],
) -> None:
    sys.argv[:], sys.path[:] = argv, path
    if folder is not None and folder != _working_folder():
        os.chdir(folder)
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    ranks.set_group(group)
    join_family(*family)
