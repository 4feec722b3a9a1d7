"""Where the time of a reader's epoch goes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter

from feedline.reader.telemetry.stats import StageStats, Stats

_ON_THREAD = "try use_multiprocess=True if it is pure Python, else paddle.reader.xmap_readers"
_IN_WORKER = "try several processes: Pipeline.map(backend='process') or DataLoader(num_workers=...)"
_COLLATION = "try yielding NumPy arrays of the declared dtypes"


@dataclass(slots=True)
class Timings:
    """In seconds. Each field is written by one thread only."""

    source: float = 0.0
    collation: float = 0.0
    source_stats: Callable[[], Stats] | None = None  # if the source keeps its own
    waiting: float = 0.0
    fill: int = 0  # the sum, over the batches consumed, of the batches queued at the time
    began: float = field(default_factory=perf_counter)
    ended: float | None = None

    def stats(self, batches: int, capacity: int, in_worker: bool) -> Stats:
        inner = self.source_stats() if self.source_stats else None
        whole = StageStats("the source", self.source, _IN_WORKER if in_worker else _ON_THREAD)
        stages = inner.stages if inner else (whole,)
        return Stats(
            batches,
            self.waiting,
            computing=(self.ended or perf_counter()) - self.began - self.waiting,
            queue_fill=min(self.fill / max(batches, 1) / capacity, 1.0),
            stages=(*stages, StageStats("collation", self.collation, _COLLATION)),
            skipped=inner.skipped if inner else 0,
        )
