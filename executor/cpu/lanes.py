"""The threads that share a step's work with the caller's.

They take the place of BLAS's own threads, which help with matrix products only and spin on a
core while everything else runs. So there are as many lanes as BLAS is allowed threads, and BLAS
is held to one while they work.
"""

import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from queue import SimpleQueue
from typing import Any

import numpy as np

from feedline.executor.signals import uninterrupted

Task = Callable[[], object]

_MAX_LANES = 8  # each call needs the GIL for a moment, and more lanes would queue for it
_UFUNC_BUFFER = 1024  # elements; with the default NumPy copies rows of up to 8,192 needlessly


def numpy_context() -> contextvars.Context:
    """NumPy's settings for kernels. Entering a context is far cheaper than np.errstate."""
    context = contextvars.Context()
    context.run(np.seterr, all="ignore")
    context.run(np.setbufsize, _UFUNC_BUFFER)
    return context


@cache
def _blas() -> list[Any]:
    import threadpoolctl

    return list(threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers)


def lane_count() -> int:
    return min([_MAX_LANES, *(library.num_threads for library in _blas())]) if _blas() else 1


class _Crew:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.jobs: list[SimpleQueue[Task]] = []

    def hire(self, count: int) -> None:
        while len(self.jobs) < count:
            jobs: SimpleQueue[Task] = SimpleQueue()
            work = partial(numpy_context().run, _serve, jobs)
            name = f"feedline lane {len(self.jobs) + 1}"
            threading.Thread(target=work, name=name, daemon=True).start()
            self.jobs.append(jobs)  # only now, or a failed start would leave jobs unserved


def _serve(jobs: "SimpleQueue[Task]") -> None:
    while True:
        jobs.get()()


_crew = _Crew()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_crew.__init__)  # type: ignore[misc]


class Lanes:
    """Runs one list of tasks per lane. The first failure stops them all and reaches the caller."""

    def __init__(self, count: int) -> None:
        self._lines: list[list[SimpleQueue[None]]] = [
            [SimpleQueue() for _ in range(count)] for _ in range(count)
        ]

    def signal(self, lane: int, to: int) -> Task:
        return partial(self._lines[lane][to].put, None)

    def wait(self, lane: int, on: int) -> Task:
        return self._lines[on][lane].get

    def run(self, tasks: Sequence[Sequence[Task]]) -> None:
        uninterrupted(self._run_instead_of_blas, tasks)

    def _run_instead_of_blas(self, tasks: Sequence[Sequence[Task]]) -> None:
        with _crew.lock:
            _crew.hire(len(tasks) - 1)
            allowed = [(library, library.num_threads) for library in _blas()]
            try:
                for library, _ in allowed:
                    library.set_num_threads(1)
                self._run_together([iter(lane) for lane in tasks])
            finally:
                for library, threads in allowed:
                    library.set_num_threads(threads)

    def _run_together(self, cursors: Sequence[Iterator[Task]]) -> None:
        failures: list[BaseException] = []
        try:
            self._dispatch(partial(self._work, cursors, failures))
        except BaseException as interrupt:  # from a rarer signal: no lane may be left running
            self._abort(cursors, failures, interrupt)
            self._dispatch(lambda lane: None)
        if failures:
            for line in (line for lines in self._lines for line in lines):
                while not line.empty():
                    line.get()
            raise failures[0]

    def _dispatch(self, job: Callable[[int], None]) -> None:
        done: SimpleQueue[None] = SimpleQueue()
        helpers = range(1, len(self._lines))

        def help_with(lane: int) -> None:
            job(lane)
            done.put(None)

        for lane in helpers:
            _crew.jobs[lane - 1].put(partial(help_with, lane))
        job(0)
        for _ in helpers:
            done.get()

    def _work(
        self, cursors: Sequence[Iterator[Task]], failures: list[BaseException], lane: int
    ) -> None:
        try:
            for task in cursors[lane]:
                task()
        except Exception as error:
            self._abort(cursors, failures, error)

    def _abort(
        self, cursors: Sequence[Iterator[Task]], failures: list[BaseException], error: BaseException
    ) -> None:
        failures.append(error)
        for cursor in cursors:
            deque(cursor, maxlen=0)
        for line in (line for lines in self._lines for line in lines):
            line.put(None)
