"""Items made ahead of their reader, on the engine's producer thread."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from feedline.reader.engine.channel import Channel, Stalled
from feedline.reader.engine.epoch import Epoch
from feedline.reader.pipeline.elements import weigh

T = TypeVar("T")

# Tiny items need a deep queue, so that threads seldom wake each other. For larger ones depth only
# pushes them out of the processor's cache.
_DEEPEST, _DEEP_ENOUGH = 64, 8
_CACHED_BYTES = 1 << 20

# The end travels as an item. An EOFException is then always an error, be it from the user's code
# or from a cancelled epoch, and a pass cut short cannot be taken for a whole one.
_END: Any = object()


class ReadAhead(Iterator[T]):
    """Holds `capacity` items, or with a `budget` a useful number that fit in that many bytes."""

    def __init__(
        self,
        open_items: Callable[[], Iterable[T]],
        name: str,
        capacity: int = 1,
        budget: int | None = None,
        timeout: float | None = None,
    ) -> None:
        channels: list[Channel[T]] = []  # the producer must not hold the epoch itself

        def produce() -> Iterator[T]:
            yield from open_items() if budget is None else _within(budget, open_items(), channels)
            yield _END

        self._epoch = Epoch(produce, capacity, name)
        self._timeout = timeout
        self._ended = False
        self.channel = self._epoch.channel
        channels.append(self.channel)

    def __next__(self) -> T:
        if not self._ended:
            item = self._epoch.take(self._timeout)
            if item is not _END:
                return item
            self._ended = True
        raise StopIteration

    def ready(self, patience: float = 0) -> bool:
        """Whether `next` would return at once, after waiting up to `patience` seconds for that."""
        channel = self.channel
        if patience:
            total = channel.total
            with suppress(Stalled):
                channel.wait_for_total(total + (not channel), patience)
        return bool(channel) or channel.closed

    def cancel(self) -> None:
        self._epoch.cancel()


def _within(budget: int, items: Iterable[T], channels: list[Channel[T]]) -> Iterator[T]:
    """Fit the queue to the largest item so far, before that item enters it."""
    largest, fitted = 1, 0
    for item in items:
        largest = max(largest, weigh(item[0] if isinstance(item, tuple) else item))
        if largest > fitted and channels:
            fitted = largest
            useful = min(max(_CACHED_BYTES // largest, _DEEP_ENOUGH), _DEEPEST)
            channels[0].resize(max(min(useful, budget // largest), 1))
        yield item
