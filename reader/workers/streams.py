"""The one way to run a generator in a worker: the parent asks for each item, a few ahead."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from feedline.reader.engine.epoch import close_iterator
from feedline.reader.workers.pool import ProcessPool

T = TypeVar("T")


class StreamServer:
    """The function of a pool whose workers serve streams, each opened by `open_items(*args)`."""

    def __init__(self, open_items: Callable[..., Iterable[Any]]) -> None:
        self._open_items = open_items
        self._streams: dict[Hashable, Iterator[Any]] = {}

    def __call__(self, key: Hashable, args: tuple[Any, ...] | None = None) -> list[Any]:
        """A list of the stream's next item, or an empty list at its end."""
        if args is not None:
            close_iterator(self._streams.pop(key, None))
            self._streams[key] = iter(self._open_items(*args))
        for item in self._streams.get(key, ()):
            return [item]
        self._streams.pop(key, None)
        return []


class Stream(Iterator[T], Generic[T]):
    """The items that one worker of a StreamServer's pool makes, up to `ahead` before they are read.

    It replaces that worker's earlier stream of the same `key`. An error takes the place of an item,
    and the stream goes on if the worker's iterator does.
    """

    def __init__(
        self,
        pool: ProcessPool,
        worker: int,
        *args: Any,
        ahead: int,
        key: Hashable = None,
        noun: str = "item",
        number: int = 0,
    ) -> None:
        self.number = number  # of the next item, for errors
        self._pool, self._worker, self._key, self._noun = pool, worker, key, noun
        self._tickets = deque([pool.submit(key, args, worker=worker)])
        self._tickets.extend(pool.submit(key, worker=worker) for _ in range(ahead - 1))

    @property
    def ticket(self) -> int:
        """That of the next item, to wait for one of several streams."""
        return self._tickets[0]

    @property
    def label(self) -> str:
        return f"{self._noun} {self.number}"

    def __next__(self) -> T:
        if not self._tickets:
            raise StopIteration
        pool, label = self._pool, self.label
        pool.wait((self.ticket,))  # first, so that Ctrl-C loses no item
        self._tickets.append(pool.submit(self._key, worker=self._worker))
        self.number += 1
        found: list[T] = pool.result(self._tickets.popleft(), label=label)
        if found:
            return found[0]
        self.number -= 1
        self.close()
        raise StopIteration

    def close(self) -> None:
        """Want no more items. The worker's iterator stays open until it is replaced."""
        while self._tickets:
            self._pool.discard(self._tickets.pop())
