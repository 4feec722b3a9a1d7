"""Who did what when. Nothing is kept, and next to nothing is spent, unless a timeline is active.

Code that has two clock readings at hand reports them with

    if timeline.active:
        timeline.active.add("input", "collate", began, ended)
"""

import threading
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple

from feedline.reader.telemetry.stats import Stats

MAX_SPANS = 1_000_000  # about 100 MB as a trace file, which viewers still open


class Span(NamedTuple):
    kind: str  # "input", "upload", "wait", "step", or within a step "op" or "ranks"
    name: str
    thread: str
    began: float
    ended: float


@dataclass
class Total:
    calls: int = 0
    seconds: float = 0.0
    shortest: float = float("inf")
    longest: float = 0.0


class Timeline:
    def __init__(self, keep_spans: bool, outer: "Timeline | None" = None) -> None:
        self.keep_spans = keep_spans
        self.outer = outer  # one that was active already, and must miss nothing
        self._lock = threading.RLock()  # a signal's handler may run a program
        self.sources: dict[Hashable, tuple[str, Callable[[], Stats]]] = {}
        self.clear()

    def clear(self) -> None:
        with self._lock:
            self.began = perf_counter()
            self.spans: list[Span] = []
            self.dropped = 0
            self.counts: Counter[tuple[str, str]] = Counter()
            self.totals: dict[tuple[str, str], Total] = {}

    def add(self, kind: str, name: str, began: float, ended: float) -> None:
        seconds = ended - began
        with self._lock:
            total = self.totals.get((kind, name)) or self.totals.setdefault((kind, name), Total())
            total.calls += 1
            total.seconds += seconds
            total.shortest = min(total.shortest, seconds)
            total.longest = max(total.longest, seconds)
            if self.keep_spans and len(self.spans) < MAX_SPANS:
                self.spans.append(Span(kind, name, threading.current_thread().name, began, ended))
            else:
                self.dropped += self.keep_spans
        if self.outer:
            self.outer.add(kind, name, began, ended)

    def count(self, kind: str, name: str) -> None:
        """Note something that has no duration of its own."""
        with self._lock:
            self.counts[kind, name] += 1
        if self.outer:
            self.outer.count(kind, name)

    def follow(self, key: Hashable, title: str, stats: Callable[[], Stats]) -> None:
        """Have the report show the latest pass of a reader or a pipeline."""
        self.sources[key] = title, stats
        if self.outer:
            self.outer.follow(key, title, stats)


active: Timeline | None = None
