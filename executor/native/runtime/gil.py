"""Gets the GIL back promptly after a native run.

A thread that runs pure Python, as a reader's may, gives the GIL up only when another has waited a
whole switch interval. Its 5 ms would be added to every step. So while runs are seen to wait, the
interval is shortened for the length of each run. CPython has no other way to ask for the GIL.
"""

import os
import sys
import threading
from collections.abc import Callable
from time import perf_counter_ns, thread_time
from typing import Any

_NOTICEABLE_NS = 50_000
_MEMORY_NS = 1_000_000_000  # for how long after a wait more are expected
_SHARE_OF_A_RUN = 1 / 64  # that may go in waiting
# The thread that has to give way may ask again after the short interval. If that came before the
# next run, it would get the GIL for a usual one. So the short one outlasts the Python in between.
_SHARE_OF_THE_PYTHON = 1.5


class _Interval:
    def __init__(self) -> None:
        self.lock = threading.Lock()  # held by the one thread that has changed it
        self.usual = self.short = 0.0
        self.last_wait = -_MEMORY_NS

    def restore(self) -> None:
        if sys.getswitchinterval() == self.short:  # or the program has set one meanwhile
            sys.setswitchinterval(self.usual + 1e-7)  # which rounds down to microseconds
        self.short = 0.0

    def reset(self) -> None:
        self.restore()
        self.lock = threading.Lock()


class _Caller(threading.local):
    returned = 0.0  # its CPU time after its last run with a short interval


_interval, _caller = _Interval(), _Caller()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_interval.reset)


def call_released(enter: Callable[..., int], clock: Callable[[], int], ns: int, *args: Any) -> int:
    """Call a function that releases the GIL for about `ns`. `clock` then says when it ended."""
    interval = _interval
    is_expected = perf_counter_ns() - interval.last_wait < _MEMORY_NS
    if is_expected and interval.lock.acquire(blocking=False):
        try:
            interval.usual = sys.getswitchinterval()
            python = (thread_time() - _caller.returned) * _SHARE_OF_THE_PYTHON
            short = max(ns * 1e-9 * _SHARE_OF_A_RUN, python, 1e-5)
            sys.setswitchinterval(min(short, interval.usual))
            interval.short = sys.getswitchinterval()
            result = enter(*args)
        finally:
            interval.restore()
            interval.lock.release()
        _caller.returned = thread_time()
    else:
        result = enter(*args)
    if (now := perf_counter_ns()) - clock() > _NOTICEABLE_NS:
        interval.last_wait = now
    return result
