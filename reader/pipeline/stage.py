"""One step of a recipe."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Self

from feedline.reader.pipeline.frames import Frame
from feedline.reader.pipeline.indexed.orders import Order
from feedline.reader.pipeline.run import Items, PassCounts, Position, Randomness, Run
from feedline.reader.pipeline.sizes import Share, Size

_MOST_PASSES = 1 << 32  # what an endless repeat() counts as, to number the laps of all loops


class Stage(ABC):
    """Holds no position, so any number of passes may read one stage at once."""

    randomness: Randomness | None = None
    remedy = ""  # what stats() suggests when this is the costliest stage
    follows_data = False  # its position depends on the values, so it suits no other shard
    columnar = False  # it has `read_frames`
    varies_length = False  # how many elements it gives depends on the values

    def __init__(self, label: str, *parents: "Stage", size: Size = None) -> None:
        self.label = label  # all that a saved position depends on
        self.title = label  # for people
        self.size = size
        self._adopt(parents)

    def _adopt(self, parents: tuple["Stage", ...]) -> None:
        self.parents: tuple[Stage, ...] = parents
        self.share: Share | None = next((each.share for each in parents if each.share), None)
        # Positions count the elements of all shards, so that they suit any number of shards.
        self.weight: int = max((each.weight for each in parents), default=1)
        # About how many elements the costliest stage up to here reads again in order to resume.
        self.rereads: float = max((each.rereads for each in parents), default=0)
        # The passes that one read takes of pipelines inside sources.
        self.nested_passes: PassCounts = sum((p.nested_passes for p in parents), PassCounts())

    @property
    def parent(self) -> "Stage":
        return self.parents[-1]

    @abstractmethod
    def read(self, run: Run, start: Position) -> Items:
        """The elements after `start`, each with the position after it."""

    def read_frames(self, run: Run, start: Position) -> Iterator[Frame]:
        """`read` for a stage that is `columnar`. No frame is empty, and no error is skipped."""
        raise NotImplementedError

    def frames(self, run: Run, start: Position) -> Iterator[Frame]:
        """`read_frames`, timed."""
        return run.gauges_of(self).watch(self.read_frames(run, start))

    def validate(self, position: Position) -> None:
        """Raise ValueError unless `read` can start from `position`."""
        if position is not None:
            self.check(position)

    def check(self, position: Position) -> None:
        """`validate`, past the start. A stage with a position of its own overrides this."""
        self.parent.check(position)

    def reindex(self, order: Order) -> "Stage | None":
        """These elements in `order`, had by choosing indices at the source. None if unsound."""
        return None

    def identify(self, run: Run, position: Position) -> str | None:
        """Where the element before `position` came from, for an error message."""
        return None

    @property
    def reads_ahead(self) -> bool:
        return False

    def set_epoch(self, epoch: int) -> None:
        if self.randomness:
            self.randomness.pinned = epoch

    def release(self) -> None:  # noqa: B027
        """End any workers that are being kept for the next pass."""

    def signature(self) -> str:
        """The recipe up to here, without what cannot change its elements."""
        label = self.label
        if self.follows_data and self.share:
            label += f"[shard {self.share.number} of {self.share.shards}]"
        upstream = [parent.signature() for parent in self.parents]
        if len(upstream) > 1:
            return f"{label}({', '.join(upstream)})"
        return ".".join(filter(None, [*upstream, label]))

    def walk(self, nested: bool = True) -> Iterator["Stage"]:
        """Every stage up to this one, sources first. `nested` includes those inside a source."""
        for parent in self.parents:
            yield from parent.walk(nested)
        yield self

    def own_passes(self) -> PassCounts:
        """One for each random stage, however many branches read it."""
        return PassCounts({each.randomness for each in self.walk(False) if each.randomness})

    def all_passes(self) -> PassCounts:
        passes = self.own_passes() + self.nested_passes
        return PassCounts({key: min(count, _MOST_PASSES) for key, count in passes.items()})

    def named(self, title: str) -> Self:
        named = copy.copy(self)
        named.title = title
        return named


def times(passes: PassCounts, count: int | float) -> PassCounts:
    return PassCounts({key: int(min(each * count, _MOST_PASSES)) for key, each in passes.items()})


class SideBySide(Stage):
    """Its inputs are open together. Those that hold the same pipeline take its passes in turn."""

    def _adopt(self, parents: tuple[Stage, ...]) -> None:
        super()._adopt(parents)
        for key in self.nested_passes:
            counts = [each.nested_passes[key] for each in parents if key in each.nested_passes]
            self.nested_passes[key] = len(counts) * max(counts)

    def run_of(self, run: Run, number: int) -> Run:
        readers = [PassCounts(each.nested_passes.keys()) for each in self.parents]
        return run.after(sum(readers[:number], PassCounts()), among=sum(readers, PassCounts()))

    def open_all(self, run: Run, starts: Sequence[Position]) -> list[Items]:
        runs = [self.run_of(run, n) if self.nested_passes else run for n in range(len(starts))]
        return list(map(Run.open, runs, self.parents, starts))


class OneForOne(Stage):
    """One element out for each one in, so shuffle and its kin pass through it to the source."""

    def reindex(self, order: Order) -> Stage | None:
        parent = self.parent.reindex(order)
        if parent is None:
            return None
        moved = copy.copy(self)
        moved._adopt((parent,))
        moved.size = parent.size
        return moved

    def identify(self, run: Run, position: Position) -> str | None:
        return self.parent.identify(run, position)
