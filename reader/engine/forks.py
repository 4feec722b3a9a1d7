"""What a forked child inherits: objects whose threads, workers and open files are not its own."""

import os
import weakref
from typing import Protocol


class Watched(Protocol):
    def _after_fork(self) -> None: ...


_watched: "weakref.WeakSet[Watched]" = weakref.WeakSet()
_parents: list[object] = []


def watch(value: Watched) -> None:
    """Call `value._after_fork()` in every child that is forked while `value` lives."""
    _watched.add(value)


def leave_to_parent(value: object) -> None:
    """Keep `value` from being finalized here, which would close or delete the parent's things."""
    _parents.append(value)


def inherited_error(name: str, fix: str = "Start a new pass in this process") -> RuntimeError:
    return RuntimeError(
        f"{name} was running in process {os.getppid()} when that forked, and cannot go on in the "
        f"child: its threads, workers and files stayed with the parent.\n  Fix: {fix}."
    )


def _tell_watched() -> None:
    for value in list(_watched):
        value._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_tell_watched)
