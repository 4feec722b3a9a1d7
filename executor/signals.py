"""Keeps Python's signal handlers out of the middle of a step, a save or a load.

Scripts save a checkpoint on Ctrl-C or SIGTERM, and must not find the parameters half updated.
Masking would not do: the signal would go to another thread, and its handler still run here. So
each handler is swapped for one that only takes note, and called afterwards.
"""

import ctypes
import functools
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, ParamSpec, TypeVar

from feedline.program.errors import Foreign

P = ParamSpec("P")
T = TypeVar("T")

PATIENCE_SECONDS = 0.5  # that a signal waits for a loop to end

_FAULTS = (
    "SIGABRT",
    "SIGBUS",
    "SIGFPE",
    "SIGILL",
    "SIGKILL",
    "SIGSEGV",
    "SIGSTOP",
    "SIGSYS",
    "SIGTRAP",
)
_NUMBERS = [int(number) for number in signal.Signals if number.name not in _FAULTS]
_raw: Any = getattr(signal, "_signal", signal)  # without the enums, which cost 20 us a step
# PyDLL keeps the GIL, which a reader's thread might not give back for milliseconds.
_sigaction: Any = ctypes.PyDLL(None).sigaction if os.name == "posix" else lambda *_: None
_Action = ctypes.c_char * 256  # room for a struct sigaction
_found = _Action()
_main_thread = threading.main_thread().ident


class Interruption(Foreign):
    """Carries what a handler raised in the middle of a step."""


class _Hold:
    """One stretch of time in which handlers wait."""

    current: "_Hold | None" = None
    handlers: list[Any] = []  # noqa: RUF012 (for _NUMBERS, as last seen)
    callables: list[tuple[int, Any]] = []  # noqa: RUF012
    plain = b""  # the action that signal.signal installs

    def __init__(self) -> None:
        self.swapped: dict[int, tuple[Any, Any]] = {}
        self.arrived: dict[int, object] = {}
        self.since = 0.0
        self.in_user_code = False

    def __call__(self, number: int, frame: object) -> None:
        insists = self.in_user_code and number in self.arrived and self.is_overdue()
        self.since = self.since or monotonic()
        self.arrived[number] = frame
        if _Hold.current is not self:  # it came while the handlers were being put back
            self.end()
        elif insists:
            attend_if_overdue()

    def is_overdue(self) -> bool:
        return bool(self.arrived) and monotonic() - self.since > PATIENCE_SECONDS

    def begin(self) -> None:
        _Hold.current = self
        if (handlers := list(map(_raw.getsignal, _NUMBERS))) != _Hold.handlers:
            pairs = zip(_NUMBERS, handlers, strict=True)
            _Hold.callables = [pair for pair in pairs if callable(pair[1])]
            _Hold.handlers = handlers
        for number, handler in _Hold.callables:
            _sigaction(number, None, _found)
            # Setting a handler also replaces what C code or siginterrupt() has set up.
            own = None if _gist(_found) == _Hold.plain else _Action.from_buffer_copy(_found)
            self.swapped[number] = handler, own
            self._install(number, self, own)

    def _install(self, number: int, handler: Any, action: Any) -> None:
        _raw.signal(number, handler)
        if action is not None:
            if not _Hold.plain:
                _sigaction(number, None, installed := _Action())
                _Hold.plain = _gist(installed)
            _sigaction(number, action, None)

    def end(self) -> None:
        if _Hold.current is self:
            _Hold.current = None
        try:
            self.restore()
        finally:  # a handler that is back already may have raised
            if self.swapped:
                self.restore()
            if self.arrived:
                self._deliver()

    def restore(self) -> None:
        for number, (handler, action) in list(self.swapped.items()):
            if number in self.swapped and _raw.getsignal(number) in (self, handler):
                self._install(number, handler, action)
            self.swapped.pop(number, None)

    def _deliver(self) -> None:
        number, self.since = next(iter(self.arrived)), 0.0
        frame = self.arrived.pop(number)
        try:
            if callable(handler := _raw.getsignal(number)):
                handler(number, frame)
        finally:
            if self.arrived:
                self._deliver()


def _gist(action: Any) -> bytes:
    """The handler, mask and flags, on Linux and macOS. glibc leaves rubbish in between."""
    raw: bytes = action.raw
    return raw[:16] + raw[136:140]


def _in_main_thread() -> bool:
    return threading.get_ident() == _main_thread


def uninterrupted(work: Callable[..., T], *args: Any) -> T:
    """Call `work`, and only then the handlers of the signals that arrived meanwhile."""
    if _Hold.current is not None or threading.get_ident() != _main_thread:
        return work(*args)
    hold = _Hold()
    try:
        hold.begin()
        return work(*args)
    finally:
        hold.end()


def whole(function: Callable[P, T]) -> Callable[P, T]:
    """Makes every call of a function `uninterrupted`."""

    @functools.wraps(function)
    def held(*args: P.args, **kwargs: P.kwargs) -> T:
        return uninterrupted(functools.partial(function, *args, **kwargs))

    return held


def attend_if_overdue() -> None:
    """Run the handlers that have waited too long. What they raise abandons the step.

    Loops and waits call this, since they may never end.
    """
    hold = _Hold.current
    if hold is not None and hold.is_overdue() and _in_main_thread():
        try:
            try:
                hold.end()
            finally:
                hold.begin()
        except BaseException as error:
            raise Interruption from error


@contextmanager
def in_user_code() -> Iterator[None]:
    """That may never return either, so a second Ctrl-C gets through."""
    hold = _Hold.current if _in_main_thread() else None
    hold = hold or _Hold()
    hold.in_user_code = True
    try:
        yield
    finally:
        hold.in_user_code = False


def _release_in_child() -> None:
    global _main_thread
    _main_thread = threading.get_ident()
    if (hold := _Hold.current) is not None:
        _Hold.current = None
        hold.arrived.clear()
        hold.restore()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_release_in_child)
