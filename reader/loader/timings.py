"""Where the time of a DataLoader's epoch goes."""

from time import perf_counter

from feedline.reader.telemetry import timeline
from feedline.reader.telemetry.stats import StageStats, Stats


class Timings:
    """From the first `next` to the latest. A loader keeps these, and not its iterator."""

    def __init__(self, dataset: object, workers: int, description: str = "") -> None:
        self.batches = 0
        self._title = f"DataLoader {type(dataset).__name__}"
        self._description = description
        self._workers = workers
        self._waiting = self._began = self._ended = 0.0

    def waited_since(self, began: float) -> None:
        ended = self._ended = perf_counter()
        self._waiting += ended - began
        self._began = self._began or began
        if watching := timeline.active:
            watching.follow((self._title, self._description), self._title, self.stats)
            watching.add("input", self._title, began, ended)

    def stats(self) -> Stats:
        if self._workers:
            name, remedy = "the workers", f"try more than num_workers={self._workers}"
        else:
            name, remedy = "the dataset and collate_fn", "try num_workers"
        return Stats(
            self.batches,
            self._waiting,
            computing=max(self._ended - self._began - self._waiting, 0.0),
            stages=(StageStats(name, self._waiting, remedy),) if self._waiting else (),
        )
