"""A reader's source and collation, run in a worker process."""

import random
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from feedline.reader.engine.cancellation import relying_on
from feedline.reader.feeding.collate import Collator
from feedline.reader.feeding.slots import HostBatch, Slot, SlotWarning, State
from feedline.reader.feeding.sources import Pass, Source
from feedline.reader.workers import ProcessPool, Reserve

Seeds = tuple[int, int]  # for `random` and `np.random`

_REQUESTS_AHEAD = 2


class _Report(NamedTuple):
    batch: HostBatch
    warned: list[dict[str, str]]
    source_seconds: float
    collation_seconds: float


class Remote:
    """One reader's worker process, over all its epochs."""

    def __init__(self, slots: Sequence[Slot], name: str) -> None:
        self._slots, self._name = slots, name
        self._reserve = Reserve()

    def producer(self, current: Pass) -> Callable[[], Iterator[HostBatch]]:
        # Seeds drawn on the script's own thread make each epoch differ, and a seeded script repeat.
        seeds = random.getrandbits(32), int(np.random.randint(2**31))
        return partial(self._batches, current, seeds)

    def _batches(self, current: Pass, seeds: Seeds) -> Iterator[HostBatch]:
        task = _NextBatch(current.source, current.hand_over(), seeds, self._slots, self._name)
        pool = self._reserve.borrow(task, 1, self._name)
        # Whoever pops the pool decides its fate: this thread at the end, or one that cancels.
        busy = [pool]
        with relying_on(partial(_close, busy), partial(pool.stack, 0)):
            reading, collating = current.timings.stages
            for batch, warned, reading.seconds, collating.seconds in _reports(pool):
                for slot, messages in zip(self._slots, warned, strict=True):
                    for topic, message in messages.items():
                        slot.warn_once(topic, message)
                yield batch
            with suppress(IndexError):
                self._reserve.give_back(busy.pop())


def _reports(pool: ProcessPool) -> Iterator[_Report]:
    tickets = deque(pool.submit() for _ in range(_REQUESTS_AHEAD))
    number = 0
    while (report := pool.result(tickets.popleft(), label=f"batch {number}")) is not None:
        tickets.append(pool.submit())
        number += 1
        yield report
    for ticket in tickets:
        pool.result(ticket)


def _close(busy: list[ProcessPool]) -> None:
    with suppress(IndexError):
        busy.pop().close()


@dataclass
class _NextBatch:
    """Made in the parent and called in the worker, once for each batch. None marks the end."""

    source: Source
    state: State | None
    seeds: Seeds
    slots: Sequence[Slot]
    name: str
    _reports: Iterator[_Report] | None = None

    def __call__(self) -> _Report | None:
        self._reports = self._reports or self._read()
        return next(self._reports, None)

    def _read(self) -> Iterator[_Report]:
        random.seed(self.seeds[0])
        np.random.seed(self.seeds[1])
        warnings.simplefilter("ignore", SlotWarning)  # the parent gives them, once for all epochs
        current = Pass(self.source, self.state)
        reading, collating = current.timings.stages
        for batch in current.batches(Collator(self.slots, self.name)):
            warned = [slot.warned for slot in self.slots]
            yield _Report(batch, warned, reading.seconds, collating.seconds)
