"""A reader's source and collation, run in a worker process."""

import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from feedline.reader.engine.cancellation import relying_on
from feedline.reader.feeding.collate import Collator
from feedline.reader.feeding.slots import HostBatch, Slot, SlotWarning, State
from feedline.reader.feeding.sources import Pass, Source
from feedline.reader.workers import GlobalSeeds, IdleWorkers, ProcessPool, Stream, StreamServer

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
        self._idle = IdleWorkers()

    def producer(self, current: Pass) -> Callable[[], Iterator[HostBatch]]:
        # Seeds drawn on the script's own thread make each epoch differ, and a seeded script repeat.
        seeds = GlobalSeeds(random.getrandbits(32), int(np.random.randint(2**31)))
        return partial(self._batches, current, seeds)

    def _batches(self, current: Pass, seeds: GlobalSeeds) -> Iterator[HostBatch]:
        read = partial(_read, current.source, current.hand_over(), self._slots, self._name)
        pool = self._idle.borrow(StreamServer(partial(seeds.call, read)), 1, self._name)
        # Whoever pops the pool decides its fate: this thread at the end, or one that cancels.
        busy = [pool]
        with relying_on(partial(_close, busy), pool.stack):
            reports = Stream[_Report](pool, 0, ahead=_REQUESTS_AHEAD, noun="batch")
            reading, collating = current.timings.stages
            for batch, warned, reading.seconds, collating.seconds in reports:
                for slot, messages in zip(self._slots, warned, strict=True):
                    for topic, message in messages.items():
                        slot.warn_once(topic, message)
                yield batch
            with suppress(IndexError):
                self._idle.give_back(busy.pop())


def _close(busy: list[ProcessPool]) -> None:
    with suppress(IndexError):
        busy.pop().close()


def _read(
    source: Source, state: State | None, slots: Sequence[Slot], name: str
) -> Iterator[_Report]:
    """One pass, in the worker."""
    warnings.simplefilter("ignore", SlotWarning)  # the parent gives them, once for all epochs
    current = Pass(source, state)
    reading, collating = current.timings.stages
    for batch in current.batches(Collator(slots, name)):
        yield _Report(batch, [slot.warned for slot in slots], reading.seconds, collating.seconds)
