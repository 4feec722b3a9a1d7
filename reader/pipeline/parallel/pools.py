"""Where parallel calls run: on threads for one pass, or on processes kept between passes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from feedline.reader.pipeline import arguments
from feedline.reader.workers import IdleWorkers, ProcessPool, ThreadPool


class Workers:
    """How a stage runs its calls. With a `count` of 0 it makes them itself."""

    def __init__(self, num_parallel_calls: int | None, backend: str, needed: bool = False) -> None:
        self.in_processes = arguments.one_of(backend, "backend", ("thread", "process")) != "thread"
        self.autotuned = num_parallel_calls == arguments.AUTOTUNE
        if num_parallel_calls is None and not self.in_processes:
            self.count = int(needed)
        else:
            self.count = arguments.count_or_cores(num_parallel_calls, "num_parallel_calls")
        self._idle = IdleWorkers()

    @property
    def remedy(self) -> str:
        if not self.count:
            return "try num_parallel_calls=AUTOTUNE, with backend='process' if it is pure Python"
        if not self.in_processes:
            return "try backend='process' if it is pure Python, else more num_parallel_calls"
        return "try more num_parallel_calls, or cache() after it"

    def threads(self, function: Callable[..., Any], name: str) -> ThreadPool:
        return ThreadPool(function, self.count, name)

    @contextmanager
    def processes(self, function: Callable[..., Any], name: str) -> Iterator[ProcessPool]:
        """Kept workers get `function` anew: what it captures may have changed since."""
        pool = self._idle.borrow(function, self.count, name)
        try:
            yield pool
        except (Exception, KeyboardInterrupt):
            pool.close()
            raise
        finally:
            self._idle.give_back(pool, persistent=True)

    def release(self) -> None:
        self._idle.release()
