"""A failure on one rank ends the job. MPI alone would wait for the others, and they for it."""

import atexit
import contextlib
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from types import TracebackType
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

_DELIVERY_SECONDS = 0.2  # an abort makes launchers discard output that they have yet to forward


def abort(world: "Intracomm", status: int = 1, error: BaseException | None = None) -> NoReturn:
    with contextlib.suppress(OSError, ValueError):  # the streams may be closed
        if error is not None:
            traceback.print_exception(error)
        sys.stderr.write(f"feedline: rank {world.rank} failed, so the job ends.\n")
        sys.stdout.flush()
        sys.stderr.flush()
    time.sleep(_DELIVERY_SECONDS)
    world.Abort(status)
    os._exit(status)  # MPICH may return before its launcher has acted


class _Exit(SystemExit):
    """Python tells exit handlers no status, but it does read one from the exception."""

    status: Any = None

    @property
    def code(self) -> Any:  # type: ignore[override]
        code = self.args[0] if self.args else None
        if sys._getframe().f_back is None:  # the interpreter is asking, so nothing caught this
            _Exit.status = code
        return code


def watch(world: "Intracomm", leave: Callable[[], None]) -> None:
    """Abort on an uncaught exception or a failing `sys.exit`. At any other exit, call `leave`."""
    from mpi4py import MPI

    show, plain_exit, pid = sys.excepthook, sys.exit, os.getpid()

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

    def exit(status: Any = None, /) -> NoReturn:
        if status and threading.current_thread() is threading.main_thread():
            raise _Exit(status)
        plain_exit(status)

    def on_exit() -> None:
        if not is_member():
            return
        if _Exit.status or hasattr(sys, "last_value"):  # the second if our hook was replaced
            abort(world, _Exit.status if isinstance(_Exit.status, int) else 1)
        try:
            leave()
        except BaseException as error:
            abort(world, error=error)

    sys.excepthook, sys.exit = on_error, exit
    atexit.register(on_exit)
    # MPI frees this attribute first, should the script itself call MPI.Finalize().
    MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=lambda *_: leave()), None)
