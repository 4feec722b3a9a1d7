"""Times an iterator from outside, at a cost too small to need switching off."""

import random
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from time import perf_counter
from typing import TypeVar

from feedline.reader.telemetry import timeline

T = TypeVar("T")

_SECONDS_BETWEEN_SAMPLES = 0.002

# A steady stride could keep step with a chunk size. The global generator is the script's own.
_jitter = random.Random(0).random


class Meter:
    """Estimates the time spent inside `next`.

    Slow items are all timed. Of fast ones only a sample is, each standing for the untimed ones
    before it, and those pass through without running any Python.
    """

    def __init__(self, name: str = "next") -> None:
        self.name = name
        self.seconds = 0.0
        self._items = 0
        self._began = 0.0

    def watch(self, items: Iterator[T]) -> Iterator[T]:
        return chain.from_iterable(self._stretches(items))

    def _stretches(self, items: Iterator[T]) -> Iterator[Iterable[T]]:
        self._began = self._began or perf_counter()
        untimed = 0
        while True:
            start = perf_counter()
            timed = list(islice(items, 1))
            end = perf_counter()
            if not timed:
                self.seconds += end - start
                return
            self.seconds += (end - start) * (1 + untimed)
            self._items += 1 + untimed
            if timeline.active:
                timeline.active.add("input", self.name, start, end)
            yield timed
            del timed  # or its buffer could not be recycled
            usual = self._items * _SECONDS_BETWEEN_SAMPLES / max(end - self._began, 1e-6)
            untimed = int(min(usual, self._items) * (0.5 + _jitter()))
            if untimed:
                yield islice(items, untimed)
