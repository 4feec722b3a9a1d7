"""Batches of any training loop, read and moved ahead of it on a thread."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from feedline.reader.engine.epoch import Epoch, close_iterator
from feedline.reader.engine.errors import EOFException
from feedline.reader.resumable import ResumableIterator, State

Positioned = tuple[Any, State | None]  # a batch, and the position after it


class Prefetcher(ResumableIterator):
    """One pass over the batches, each given to `move`. Reading begins at the first `next`."""

    _epoch: Epoch[Any] | None = None
    _iterator: Any = None

    def __init__(
        self,
        batches: Iterable[Any],
        move: Callable[[Any], Any] | None = None,
        timeout: float | None = None,
        name: str = "prefetch_to_device",
    ) -> None:
        self._batches, self._move, self._timeout, self._name = batches, move, timeout, name
        self._iterator = iter(batches)
        self._state: State | None = None
        self._closed = False

    def __next__(self) -> Any:
        if self._closed:
            raise StopIteration
        if self._epoch is None:
            iterator, self._iterator = self._iterator, None
            self._state = _state_of(iterator)
            self._epoch = self._start(_positioned(iterator, self._move))
        try:
            batch, self._state = self._take(self._epoch)
        except EOFException:
            if self._epoch.channel.failed:  # the source's own, which must not pass for its end
                raise
            self.finished = True
            raise StopIteration from None
        return batch

    def get_state(self) -> State:
        """The position after the last batch yielded, whatever has been read ahead."""
        state = self._state if self._epoch else _state_of(self._iterator)
        if state is None:
            raise TypeError(
                f"A {type(self._batches).__name__} does not know its position. To save and resume, "
                f"give {self._name} a feedline.Pipeline or DataLoader."
            )
        return state

    def set_state(self, state: State) -> None:
        """Go on from a position that `get_state` gave."""
        self.get_state()
        if self._epoch or self._closed:
            if isinstance(self._batches, Iterator):
                raise RuntimeError(
                    f"{self._name} has already read ahead in this iterator. Call set_state() "
                    "before the first batch, or pass the Pipeline or DataLoader itself."
                )
            self.close()
            self._iterator, self._epoch = iter(self._batches), None
            self._closed = self.finished = False
        self._iterator.set_state(state)

    def close(self) -> None:
        """Stop reading ahead. Batches already yielded stay valid."""
        self._closed = True
        if self._epoch:
            self._epoch.cancel()
        close_iterator(self._iterator)

    def __del__(self) -> None:
        """The thread stops with its dropped Epoch, and an unread iterator is still its owner's."""
        self._keep_position()

    def _start(self, batches: Iterator[Positioned]) -> Epoch[Any]:
        return Epoch(partial(iter, batches), 2, self._name)

    def _take(self, epoch: Epoch[Any]) -> Positioned:
        taken: Positioned = epoch.take(self._timeout)
        return taken


def _state_of(iterator: Any) -> State | None:
    return iterator.get_state() if hasattr(iterator, "get_state") else None


def _positioned(iterator: Iterator[Any], move: Callable[[Any], Any] | None) -> Iterator[Positioned]:
    try:
        for batch in iterator:
            yield batch if move is None else move(batch), _state_of(iterator)
    finally:
        close_iterator(iterator)
