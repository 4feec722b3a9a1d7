"""A reader's source and collation, run in a worker process."""

import random
import threading
import warnings
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from feedline.reader.engine.cancellation import relying_on
from feedline.reader.feeding.collate import Collator
from feedline.reader.feeding.slots import HostBatch, Slot, SlotWarning, State
from feedline.reader.feeding.sources import Pass, Source
from feedline.reader.workers import ProcessPool

# After a whole epoch the process waits this long for the next. Beside a longer pause, starting a
# new one costs little, and a script that has finished reading is not left with a child.
LINGER_SECONDS = 2.0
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
        self._idle: list[tuple[ProcessPool, threading.Timer]] = []
        weakref.finalize(self, _dismiss, self._idle)

    def batches(self, current: Pass) -> Iterator[HostBatch]:
        pool = self._pool_for(
            _NextBatch(current.source, current.hand_over(), self._slots, self._name)
        )
        # Whoever pops the pool decides its fate: this thread at the end, or one that cancels.
        busy = [pool]
        with relying_on(partial(_close, busy), partial(pool.stack, 0)):
            timings = current.timings
            for batch, warned, timings.source, timings.collation in _reports(pool):
                for slot, messages in zip(self._slots, warned, strict=True):
                    for topic, message in messages.items():
                        slot.warn_once(topic, message)
                yield batch
            with suppress(IndexError):
                self._linger(busy.pop())

    def _pool_for(self, task: "_NextBatch") -> ProcessPool:
        pool = _claim(self._idle)
        if pool is not None:
            try:
                if pool.settle(0):  # it may have been killed while idle
                    pool.load(task)
                    return pool
            except BaseException:
                pool.close()
                raise
            pool.close()
        return ProcessPool(task, 1, self._name)

    def _linger(self, pool: ProcessPool) -> None:
        timer = threading.Timer(LINGER_SECONDS, _dismiss, [self._idle])
        timer.daemon = True
        self._idle.append((pool, timer))
        timer.start()


def _reports(pool: ProcessPool) -> Iterator[_Report]:
    tickets = deque(pool.submit() for _ in range(_REQUESTS_AHEAD))
    number = 0
    while (report := pool.result(tickets.popleft(), label=f"batch {number}")) is not None:
        tickets.append(pool.submit())
        number += 1
        yield report
    for ticket in tickets:
        pool.result(ticket)


def _claim(idle: list[tuple[ProcessPool, threading.Timer]]) -> ProcessPool | None:
    try:
        pool, timer = idle.pop()
    except IndexError:
        return None
    timer.cancel()
    return pool


def _dismiss(idle: list[tuple[ProcessPool, threading.Timer]]) -> None:
    if (pool := _claim(idle)) is not None:
        pool.close()


def _close(busy: list[ProcessPool]) -> None:
    with suppress(IndexError):
        busy.pop().close()


class _NextBatch:
    """Made in the parent and called in the worker, once for each batch. None marks the end."""

    def __init__(self, source: Source, state: State | None, slots: Sequence[Slot], name: str):
        self._source, self._state, self._slots, self._name = source, state, slots, name
        self._seed = random.getrandbits(32), np.random.randint(2**31)
        self._reports: Iterator[_Report] | None = None

    def __call__(self) -> _Report | None:
        self._reports = self._reports or self._read()
        return next(self._reports, None)

    def _read(self) -> Iterator[_Report]:
        # Seeds drawn in the parent make each epoch differ, and a seeded script repeat.
        random.seed(self._seed[0])
        np.random.seed(self._seed[1])
        warnings.simplefilter("ignore", SlotWarning)  # the parent gives them, once for all epochs
        current = Pass(self._source, self._state)
        timings = current.timings
        for batch in current.batches(Collator(self._slots, self._name)):
            warned = [slot.warned for slot in self._slots]
            yield _Report(batch, warned, timings.source, timings.collation)
