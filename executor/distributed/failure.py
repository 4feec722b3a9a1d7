"""A failure on one rank ends the job. MPI alone would wait for the others, and they for it."""

import atexit
import contextlib
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from types import TracebackType
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

_DELIVERY_SECONDS = 0.2  # an abort makes launchers discard output that they have yet to forward


_status: Any = None  # of the exit under way, if known. Python tells exit handlers none.


def abort(world: "Intracomm", status: int = 1, error: BaseException | None = None) -> NoReturn:
    _announce(world.rank, error)
    world.Abort(status)
    os._exit(status)  # MPICH may return before its launcher has acted


def _announce(rank: int, error: BaseException | None = None) -> None:
    with contextlib.suppress(OSError, ValueError):  # the streams may be closed
        if error is not None:
            traceback.print_exception(error)
        sys.stderr.write(f"feedline: rank {rank} failed, so the job ends.\n")
        sys.stdout.flush()
        sys.stderr.flush()
    time.sleep(_DELIVERY_SECONDS)


@contextlib.contextmanager
def supervised() -> Iterator[None]:
    """Run a whole script in this block, so that any failure is seen, even one before `init()`."""
    global _status
    atexit.register(_fail_before_mpi, os.getpid())  # first in, so it follows the script's handlers
    try:
        yield
    except BaseException as error:
        _status = error.code if isinstance(error, SystemExit) else 1
        raise


def _fail_before_mpi(pid: int) -> None:
    """MPICH's launcher overlooks the status of a rank that never started MPI, but not a signal."""
    if _status and os.getpid() == pid and "PMI_RANK" in os.environ:
        mpi = sys.modules.get("mpi4py.MPI")
        if os.environ.get("PMI_SIZE") != "1" and not (mpi and mpi.Is_finalized()):
            _announce(int(os.environ["PMI_RANK"]))
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)


class _Exit(SystemExit):
    """Learns that it was not caught when the interpreter reads its status."""

    @property
    def code(self) -> Any:  # type: ignore[override]
        global _status
        code = self.args[0] if self.args else None
        if sys._getframe().f_back is None:
            _status = code
        return code


def watch(world: "Intracomm", leave: Callable[[], None]) -> None:
    """Abort on an uncaught exception or a failing `sys.exit`. At any other exit, call `leave`."""
    from mpi4py import MPI

    show, show_for_thread = sys.excepthook, threading.excepthook
    plain_exit, pid = sys.exit, os.getpid()

    def is_member() -> bool:
        return os.getpid() == pid and not MPI.Is_finalized()

    def on_error(
        kind: type[BaseException], error: BaseException, frames: TracebackType | None
    ) -> None:
        try:
            show(kind, error, frames)
        finally:
            if is_member():
                abort(world, 128 + signal.SIGINT if kind is KeyboardInterrupt else 1)

    def on_thread_error(failed: threading.ExceptHookArgs) -> None:
        try:
            show_for_thread(failed)
        finally:
            is_helper = failed.thread is None or failed.thread.daemon
            if is_member() and not is_helper and not isinstance(failed.exc_value, SystemExit):
                abort(world)

    def exit(status: Any = None, /) -> NoReturn:
        if status and threading.current_thread() is threading.main_thread():
            raise _Exit(status)
        plain_exit(status)

    def on_exit() -> None:
        if not is_member():
            return
        if _status or hasattr(sys, "last_value"):  # the second if our hook was replaced
            abort(world, _status if _status and isinstance(_status, int) else 1)
        try:
            leave()
        except BaseException as error:
            abort(world, error=error)

    sys.excepthook, threading.excepthook, sys.exit = on_error, on_thread_error, exit
    atexit.register(on_exit)
    # MPI frees this attribute first, should the script itself call MPI.Finalize().
    MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=lambda *_: leave()), None)
