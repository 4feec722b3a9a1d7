"""One pass over a pipeline: its position, and where its time went."""

from collections.abc import Iterator, Mapping
from time import perf_counter
from typing import Any, Self

from feedline.reader.pipeline.run import Items, Position, Run, Seed
from feedline.reader.pipeline.stage import Stage
from feedline.reader.telemetry import timeline
from feedline.reader.telemetry.stats import Stats
from feedline.reader.telemetry.timings import Gauges, Timings

STATE_VERSION = 1

_OVERLAP = "try prefetch() to overlap it with the loop"


def _gauges_of(root: Stage) -> dict[Stage, Gauges]:
    gauges: dict[Stage, Gauges] = {}
    for stage in root.walk():
        upstream = {gauges[parent] for parent in stage.parents}
        gauges.setdefault(stage, Gauges(stage.title, stage.remedy, upstream))
    return gauges


class PipelineIterator(Iterator[Any]):
    """Nothing is read before the first `next`. Closing or dropping it stops its threads."""

    def __init__(self, root: Stage) -> None:
        self._root = root
        self._gauges = _gauges_of(root)
        self.timings = Timings(list(self._gauges.values()), self._gauges[root], _OVERLAP)
        self._signature = self._root.signature()
        self._position: Position = None
        self._items: Items | None = None
        self._error: Exception | None = None
        self._seeds = {
            stage.randomness: stage.randomness.next_pass()
            for stage in self._gauges
            if stage.randomness
        }
        self._count_pass()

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
        return {
            "version": STATE_VERSION,
            "pipeline": self._signature,
            "seeds": [list(seed) for seed in self._seeds.values()],
            "position": _as_lists(self._position),
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Go on from a state of the same pipeline. Its later passes follow on from there too."""
        self._check(state)
        self._seeds = dict(zip(self._seeds, map(Seed._make, state["seeds"]), strict=True))
        self._position = _as_lists(state["position"])
        self._items = self._error = None
        self._count_pass()

    def stats(self) -> Stats:
        """Where the time of this pass has gone so far."""
        return self.timings.stats()

    def close(self) -> None:
        """End the pass here. `get_state` and `stats` still work."""
        self._items = iter(())
        self.timings.ended = self.timings.ended or perf_counter()

    __del__ = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _count_pass(self) -> None:
        for randomness, seed in self._seeds.items():
            randomness.seed, randomness.passes = seed.value, seed.pass_number + 1

    def _open(self) -> Items:
        if self._error is not None:
            raise self._error
        timings = self.timings
        timings.began, timings.ended = timings.began or perf_counter(), None
        if timeline.active:
            timeline.active.follow(self._signature, f"Pipeline {self._root.title}", timings.stats)
        self._items = Run(self._seeds, self._gauges).open(self._root, self._position)
        return self._items

    def _stop(self, error: BaseException) -> None:
        """An error is raised again by every later `next`. A wait that was cut short is retried."""
        self.close()
        if isinstance(error, StopIteration):
            return
        self._items = None
        if isinstance(error, Exception) and not isinstance(error, TimeoutError):
            self._error = error
        for stage in self._gauges:
            stage.release()

    def _check(self, state: Any) -> None:
        if isinstance(state, Mapping) and state.get("version", STATE_VERSION) != STATE_VERSION:
            raise ValueError(
                f"This state has version {state['version']!r}, and this release of feedline reads "
                f"version {STATE_VERSION}. Resume with the release that saved it."
            )
        if not _well_formed(state):
            raise ValueError(f"Expected what a pipeline's get_state() returns, not {state!r:.200}.")
        if state["pipeline"] != self._signature or len(state["seeds"]) != len(self._seeds):
            raise ValueError(
                "This state is from a different pipeline.\n"
                f"  Saved from: {state['pipeline']}\n"
                f"  Loaded in:  {self._signature}\n"
                "  Fix: build it the same way. After shard(), sizes are totals over all shards."
            )


def _well_formed(state: Any) -> bool:
    if not isinstance(state, Mapping) or set(state) != {"version", "pipeline", "seeds", "position"}:
        return False
    seeds = _as_lists(state["seeds"])
    return type(seeds) is list and all(
        type(seed) is list and list(map(type, seed)) == [int, int] for seed in seeds
    )


def _as_lists(position: Position) -> Position:
    if isinstance(position, tuple | list):
        return [_as_lists(part) for part in position]
    return position
