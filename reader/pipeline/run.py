"""What one pass over a pipeline tells its stages: their seeds, and how errors travel."""

import secrets
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, TypeVar

from feedline.reader.pipeline.arguments import integer
from feedline.reader.telemetry.timings import Gauges

Position = Any  # numbers and strings, nested in tuples or lists; None is the start
Items = Iterator[tuple[Any, Position]]

_Laps = TypeVar("_Laps", bound=Any)
_WORD = (1 << 64) - 1


class Failed:
    """Takes the place of a bad element on its way to ignore_errors(), so that zips stay aligned."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class Randomness:
    """The seed of one random stage, and how many passes it has served.

    Pipelines built on the stage share it, so `shuffled.batch(8)` reshuffles even when that
    expression is written inside the epoch loop.
    """

    def __init__(self, seed: int | None, varies: bool = True) -> None:
        self.seeded = seed is not None
        self.seed = secrets.randbits(52) if seed is None else integer(seed, "seed") & _WORD
        self.varies = varies
        self.passes = 0
        self.pinned: int | None = None  # by set_epoch()

    def next_pass(self, taken: int) -> "Seed":
        """The first of the `taken` passes that one loop takes."""
        return Seed(self.seed, self.passes if self.pinned is None else self.pinned * taken)


class Seed(NamedTuple):
    value: int
    pass_number: int


Seeds = dict[Randomness, Seed]
PassCounts = Counter[Randomness]

_NO_SEED = Seed(0, 0)


class Readable(Protocol):
    def read(self, run: "Run", start: Position) -> Items: ...


def nested_lap(lap: _Laps, number: Any) -> _Laps:
    """Names repetition `number` within `lap`. Takes integers, or uint64 arrays."""
    nested: _Laps = (lap * 0x9E3779B97F4A7C15 + number) & _WORD
    return nested


@dataclass(frozen=True)
class Run:
    """Randomness depends on seed, pass, lap and index alone, so no generator is ever saved."""

    seeds: Seeds
    gauges: Mapping[Any, Gauges]  # by stage
    lap: int = 0  # which repetition this is, under repeat() or flat_map()
    # For pipelines inside sources: how far the next pass is from `seeds`, and the step after it.
    turns: Mapping[Randomness, tuple[int, int]] = field(default_factory=dict)
    inherited: Seed = _NO_SEED  # for the stages that a flat_map() makes as it goes
    tolerant: bool = False  # an ignore_errors() lies downstream
    ordered: bool = False  # a stage downstream needs the same order every time
    shared: bool = False  # a shard() lies downstream, so all ranks must see the same elements
    memo: dict[object, Any] = field(default_factory=dict)

    def open(self, stage: Readable, position: Position) -> Items:
        items = stage.read(self, position)
        gauges = self.gauges.get(stage)
        return items if gauges is None else gauges.watch(items)

    def gauges_of(self, stage: Readable) -> Gauges:
        return self.gauges.get(stage) or Gauges()

    def seed(self, randomness: Randomness) -> Seed:
        seed = self.seeds.get(randomness, self.inherited)
        value = randomness.seed if randomness.seeded else seed.value
        return Seed(value, seed.pass_number if randomness.varies else 0)

    def fail(self, error: BaseException) -> Failed:
        """Raise a bad element's error, unless a stage downstream will skip it."""
        if self.tolerant and isinstance(error, Exception):
            return Failed(error)
        raise error

    def repetition(self, number: int) -> "Run":
        return replace(self, lap=nested_lap(self.lap, number))

    def after(self, taken: PassCounts, times: int = 1, among: PassCounts | None = None) -> "Run":
        """Once these passes are `taken`. From here, that many readers as `among` take turns."""
        if not (taken or among):
            return self
        turns = dict(self.turns)
        for key in among or taken:
            first, step = turns.get(key, (0, 1))
            turns[key] = first + step * taken[key] * times, step * (among[key] if among else 1)
        return replace(self, turns=turns)

    def alone(self) -> "Run":
        """For a pipeline inside a source, which takes each time that it is read for a pass."""
        seeds = {
            key: Seed(seed.value, (seed.pass_number + self.turns.get(key, (0, 1))[0]) & _WORD)
            for key, seed in self.seeds.items()
        }
        turns = {key: (0, step) for key, (_, step) in self.turns.items()}
        return replace(self, seeds=seeds, lap=0, turns=turns)

    def in_order(self) -> "Run":
        """For a stage that resumes by reading some of its input again."""
        return replace(self, ordered=True)

    def first_pass(self) -> "Run":
        """For input that must come out the same on every pass."""
        seeds = {key: Seed(seed.value, 0) for key, seed in self.seeds.items()}
        inherited = Seed(self.inherited.value, 0)
        return replace(self, seeds=seeds, inherited=inherited, lap=0, turns={}, ordered=True)

    def inner(self, randomness: Randomness) -> "Run":
        """For the pipelines that a stage makes from its elements. Their time counts as its own."""
        seed = self.seed(randomness)
        inherited = seed._replace(value=0) if self.shared else seed
        return replace(self, seeds={}, gauges={}, memo={}, inherited=inherited)
