"""One pass over a pipeline: its position, and where its time went."""

from collections.abc import Mapping
from time import perf_counter
from typing import Any, Self

from feedline.reader.engine import forks
from feedline.reader.pipeline import states
from feedline.reader.pipeline.run import Items, PassCounts, Position, Run
from feedline.reader.pipeline.stage import Stage
from feedline.reader.resumable import ResumableIterator
from feedline.reader.telemetry import timeline
from feedline.reader.telemetry.stats import Stats
from feedline.reader.telemetry.timings import Gauges, Timings

_OVERLAP = "try prefetch() to overlap it with the loop"


def _gauges_of(root: Stage) -> dict[Stage, Gauges]:
    gauges: dict[Stage, Gauges] = {}
    for stage in root.walk():
        upstream = {gauges[parent] for parent in stage.parents}
        gauges.setdefault(stage, Gauges(stage.title, stage.remedy, upstream))
    return gauges


class PipelineIterator(ResumableIterator):
    """Nothing is read before the first `next`. Closing or dropping it stops its threads."""

    def __init__(self, root: Stage) -> None:
        self._root = root
        self._gauges = _gauges_of(root)
        self.timings = Timings(list(self._gauges.values()), self._gauges[root], _OVERLAP)
        self._signature = self._root.signature()
        self._position: Position = None
        self._items: Items | None = None
        self._error: Exception | None = None
        self._seeds = states.next_seeds(root)
        self._count_pass(PassCounts())

    def __next__(self) -> Any:
        try:
            element, self._position = next(self._items or self._open())
        except BaseException as error:
            self._stop(error)
            raise
        self.timings.elements += 1
        return element

    def get_state(self) -> dict[str, Any]:
        """The position after the last element that was returned, as plain JSON data."""
        nested = self._root.nested_passes
        seeds = [
            (*seed, max(key.passes - seed.pass_number, 0)) if key in nested else seed
            for key, seed in self._seeds.items()
        ]
        return states.save(self._signature, seeds, self._position)

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Go on from a state of the same pipeline. Its later passes follow on from there too."""
        self._seeds, read, self._position = states.load(state, self._root, self._seeds)
        self._items = self._error = None
        self.finished = False
        self._count_pass(read)

    def stats(self) -> Stats:
        """Where the time of this pass has gone so far."""
        return self.timings.stats()

    def close(self) -> None:
        """End the pass here. `get_state` and `stats` still work."""
        self._items = iter(())
        self.timings.ended = self.timings.ended or perf_counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _count_pass(self, read: PassCounts) -> None:
        """A nested pipeline counts its passes as it is read, unless that would be a race."""
        races = any(stage.reads_ahead for stage in self._gauges)
        taken = self._root.all_passes() if races else self._root.own_passes()
        for randomness, seed in self._seeds.items():
            count = max(taken[randomness], read[randomness])
            randomness.seed, randomness.passes = seed.value, seed.pass_number + count

    def _open(self) -> Items:
        if self._error is not None:
            raise self._error
        timings = self.timings
        timings.began, timings.ended = timings.began or perf_counter(), None
        forks.watch(self)
        if timeline.active:
            timeline.active.follow(self._signature, f"Pipeline {self._root.title}", timings.stats)
        run = Run(self._seeds, self._gauges)
        run = run.after(self._root.own_passes()) if self._root.nested_passes else run
        self._items = run.open(self._root, self._position)
        return self._items

    def _after_fork(self) -> None:
        if self._items is not None and self.timings.ended is None:
            forks.leave_to_parent(self._items)
            self._items = None
            self._error = forks.inherited_error(f"This iterator of Pipeline {self._root.title}")

    def _stop(self, error: BaseException) -> None:
        """An error is raised again by every later `next`. A wait that was cut short is retried."""
        self.close()
        if isinstance(error, StopIteration):
            self.finished = True
            return
        self._items = None
        if isinstance(error, Exception) and not isinstance(error, TimeoutError):
            self._error = error
        for stage in self._gauges:
            stage.release()
