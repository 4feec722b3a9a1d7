"""Keeps Python's signal handlers out of the middle of a step, as Paddle's C++ does.

Scripts save a checkpoint on Ctrl-C or SIGTERM, and must not find the parameters half updated.
Masking would not do: the signal would go to another thread, and its handler still run here.
"""

import signal
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_NAMES = "SIGINT", "SIGTERM", "SIGHUP", "SIGALRM", "SIGUSR1", "SIGUSR2"
_NUMBERS = [int(getattr(signal, name)) for name in _NAMES if hasattr(signal, name)]
_raw: Any = getattr(signal, "_signal", signal)  # without the enums, which cost 20 us a step


def uninterrupted(work: Callable[..., T], *args: Any) -> T:
    """Call `work`, and only then the handlers of the signals that arrived meanwhile."""
    if threading.current_thread() is not threading.main_thread():
        return work(*args)
    handlers = {}
    arrived: dict[int, object] = {}
    note = arrived.__setitem__
    try:
        for number in _NUMBERS:
            if callable(handler := _raw.getsignal(number)):
                handlers[number] = handler
                _raw.signal(number, note)
        return work(*args)
    finally:
        for number in reversed(handlers):  # SIGINT last, as its handler is sure to raise
            _raw.signal(number, handlers[number])
        for number, frame in arrived.items():
            handlers[number](number, frame)
