"""Worker processes kept from one epoch to the next: an interpreter costs much to start."""

import sys
import threading
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

from feedline.reader.workers.pool import ProcessPool

# Beside a longer pause between epochs, starting again costs little. And a script that has finished
# reading is not left with children.
LINGER_SECONDS = 2.0
# How long workers may take to finish an abandoned epoch's tasks before they are replaced.
_PATIENCE_SECONDS, _LONG_PATIENCE_SECONDS = 1.0, 5.0

_Kept = list[tuple[ProcessPool, threading.Timer]]  # at most one; pop() settles races for it


class IdleWorkers:
    """Lends a pool to one borrower at a time. A borrower that finds it taken gets a new one."""

    def __init__(self) -> None:
        self._kept: _Kept = []
        self._specs: dict[str, object] = {}
        weakref.finalize(self, _close_all, self._kept)

    def __reduce__(self) -> tuple[Any, ...]:
        return IdleWorkers, ()

    def borrow(
        self, function: Callable[..., Any], workers: int, name: str, *, reload: bool = True
    ) -> ProcessPool:
        """A pool that runs `function`, or without `reload` the copy that it already has."""
        stale = reload and self._modules_changed()
        pool = _claim(self._kept)
        if pool is not None:
            valuable = pool.slow_to_start or not reload
            patience = _LONG_PATIENCE_SECONDS if valuable else _PATIENCE_SECONDS
            try:
                if not stale and len(pool.pids) == workers and pool.settle(patience):
                    if reload:
                        pool.load(function)
                    return pool
            except BaseException:
                pool.close()
                raise
            pool.close()
        return ProcessPool(function, workers, name)

    def give_back(self, pool: ProcessPool, *, persistent: bool = False) -> None:
        """Keep `pool` for LINGER_SECONDS; if `persistent` or slow to start, while this lasts."""
        if pool.closed:
            return
        self.release()
        timer = threading.Timer(LINGER_SECONDS, _close_all, [self._kept])
        timer.daemon = True
        self._kept.append((pool, timer))
        if not (persistent or pool.slow_to_start):
            try:
                timer.start()
            except RuntimeError:  # no thread can start, so do not wait
                self.release()

    def release(self) -> None:
        """End the idle workers now."""
        _close_all(self._kept)

    def _modules_changed(self) -> bool:
        """Whether a module was reloaded since the last call. Kept workers have its old code."""
        before, self._specs = self._specs, _module_specs()
        return any(before.get(name, spec) is not spec for name, spec in self._specs.items())


def _module_specs() -> dict[str, object]:
    """Each import or reload makes a new spec. Asking in the usual way would load a lazy module."""
    return {
        name: object.__getattribute__(module, "__dict__").get("__spec__")
        for name, module in sys.modules.copy().items()
        if issubclass(type(module), ModuleType)
    }


def _claim(kept: _Kept) -> ProcessPool | None:
    try:
        pool, timer = kept.pop()
    except IndexError:
        return None
    timer.cancel()
    return pool


def _close_all(kept: _Kept) -> None:
    while (pool := _claim(kept)) is not None:
        pool.close()
