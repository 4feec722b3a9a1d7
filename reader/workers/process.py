"""The parent's handle on one worker process: starting it, asking where it is, and ending it."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import time
import weakref
from collections.abc import Sequence
from functools import partial

from feedline.reader import ranks
from feedline.reader.workers.child import PREPARE
from feedline.reader.workers.link import Link
from feedline.reader.workers.pickling import Codec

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

_workers: "weakref.WeakSet[Worker]" = weakref.WeakSet()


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
        self.loading = False  # it has yet to import what its function needs
        self.died_at: float | None = None
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as on_error:
            connection, their_connection = socket.socketpair()
            on_error.enter_context(connection)
            theirs.enter_context(their_connection)
            self._lifeline, their_lifeline = socket.socketpair()
            on_error.enter_context(self._lifeline)
            theirs.enter_context(their_lifeline)
            self.process = _launch([their_connection.fileno(), their_lifeline.fileno()])
            on_error.pop_all()
        connection.setblocking(False)
        self.link = Link(connection)
        _workers.add(self)

    def __str__(self) -> str:
        return f"worker {self.index} (pid {self.process.pid})"

    def prepare(self) -> None:
        preparation = partial(_prepare, sys.argv, ranks.current())
        self.send(PREPARE, self.codec.encode(preparation))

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


def _launch(descriptors: list[int]) -> "subprocess.Popen[bytes]":
    environment = {k: v for k, v in os.environ.items() if not k.startswith(_LAUNCHER_PREFIXES)}
    environment.update(dict.fromkeys(_THREAD_VARIABLES, "1"))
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


def _prepare(argv: list[str], group: ranks.Ranks) -> None:
    sys.argv[:] = argv
    ranks.set_group(group)


def _disown_after_fork() -> None:
    """A forked copy of the parent must not hold the lifelines, or workers would outlive it."""
    for worker in _workers:
        worker.release()
        worker.process.returncode = 0  # not ours to signal or wait for
        worker.died_at = 0.0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_after_fork)
