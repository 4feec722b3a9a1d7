"""A generator that runs in a worker process."""

import random
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, Generic, NoReturn, TypeVar

from feedline.reader.workers.pool import ProcessPool

T = TypeVar("T")


def stream(source: Callable[[], Iterable[T]], name: str, ahead: int = 2) -> "WorkerStream[T]":
    """Start a worker that calls `source()` and stays up to `ahead` items ahead of the reader."""
    return WorkerStream(source, name, ahead)


class WorkerStream(Generator[T, None, None]):
    """Unlike a plain generator, it can be closed while another thread waits in `next`."""

    def __init__(self, source: Callable[[], Iterable[T]], name: str, ahead: int) -> None:
        self._pool = ProcessPool(_Stepper(source), 1, name)
        self._tickets = deque(self._pool.submit(worker=0) for _ in range(ahead))
        self._taken = 0
        self._finished = False

    def __next__(self) -> T:
        if self._finished:
            raise StopIteration
        try:
            found: list[T] = self._pool.result(self._tickets.popleft(), None, f"item {self._taken}")
            if found:
                self._taken += 1
                self._tickets.append(self._pool.submit(worker=0))
                return found[0]
        except BaseException:
            if not self._finished:  # otherwise close() cut the wait short
                self.close()
                raise
        self.close()
        raise StopIteration

    def send(self, value: None) -> T:
        return next(self)

    def throw(self, error: Any, *rest: Any) -> NoReturn:
        self.close()
        raise error

    def close(self) -> None:
        self._finished = True
        self._pool.close()

    def stack(self) -> str:
        """Where the worker is in the source at this moment."""
        return self._pool.stack(0)


class _Stepper(Generic[T]):
    """Each call gives a list of the source's next item, or an empty list at the end."""

    def __init__(self, source: Callable[[], Iterable[T]]) -> None:
        import numpy as np

        self._source = source
        self._items: Iterator[T] | None = None
        # Drawn from the parent's streams: new on each pass, yet repeatable in a seeded script.
        self._seeds = random.getrandbits(64), np.random.randint(2**31, size=4).tolist()

    def __call__(self) -> list[T]:
        if self._items is None:
            import numpy as np

            random.seed(self._seeds[0])
            np.random.seed(self._seeds[1])
            self._items = iter(())  # if the source fails to open, do not try again
            self._items = iter(self._source())
        for item in self._items:
            return [item]
        return []
