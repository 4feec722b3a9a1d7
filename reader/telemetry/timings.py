"""Where the time of one pass goes, for pipelines, loaders and readers alike."""

from collections.abc import Callable, Collection, Sequence
from time import perf_counter

from feedline.reader.telemetry.meter import Meter
from feedline.reader.telemetry.stats import StageStats, Stats


class Gauges(Meter):
    """What is measured of one stage. Its `seconds` include those of the stages `upstream`."""

    def __init__(
        self, name: str = "next", remedy: str = "", upstream: Collection["Gauges"] = ()
    ) -> None:
        super().__init__(name)
        self.remedy = remedy
        self.upstream = upstream
        self.skipped = 0
        self.fill = 0.0  # of its queue, summed over `takes`
        self.takes = 0

    @property
    def own_seconds(self) -> float:
        return max(self.seconds - sum(each.seconds for each in self.upstream), 0)


class Timings:
    """The measurements of one pass. Keeping them keeps neither its iterator nor its threads.

    `waiting` is the time that the consumer spent asking for data, and may be the last stage's.
    `overlap` is the remedy when nothing reads ahead, though the loop could hide all the waiting.
    """

    def __init__(self, stages: Sequence[Gauges], waiting: Gauges, overlap: str = "") -> None:
        self.stages = stages
        self.waiting = waiting
        self.source_stats: Callable[[], Stats] | None = None  # the first stage's own breakdown
        self.elements = 0
        self.began: float | None = None
        self.ended: float | None = None
        self._overlap = overlap

    def stats(self) -> Stats:
        elapsed = (self.ended or perf_counter()) - self.began if self.began else 0.0
        waiting = min(self.waiting.seconds, elapsed)
        queues = [each for each in (*self.stages, self.waiting) if each.takes]
        overlap = "" if queues or waiting > elapsed / 2 else self._overlap
        source = self.source_stats() if self.source_stats else None
        stages = [
            StageStats(each.name, each.own_seconds, overlap or each.remedy)
            for each in self.stages[source is not None :]
            if each.seconds
        ]
        return Stats(
            self.elements,
            waiting,
            computing=elapsed - waiting,
            queue_fill=min(queues[-1].fill / queues[-1].takes, 1.0) if queues else None,
            stages=(*(source.stages if source else ()), *stages),
            skipped=source.skipped if source else sum(each.skipped for each in self.stages),
        )
