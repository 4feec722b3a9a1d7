"""shard and end_together, and the checks that ranks will read the data once and end together."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from feedline.reader import agreement, ranks
from feedline.reader.pipeline import positions
from feedline.reader.pipeline.indexed.tables import Computed, Reindexed
from feedline.reader.pipeline.run import Failed, Items, Position, Run
from feedline.reader.pipeline.sizes import ENDLESS, Share, groups_in
from feedline.reader.pipeline.stage import Stage
from feedline.reader.pipeline.stages.joining import zipped
from feedline.reader.pipeline.stages.mapping import Filter
from feedline.reader.pipeline.stages.mixing import Mix
from feedline.reader.pipeline.stages.selecting import Take, strided
from feedline.reader.pipeline.stages.shuffling import Shuffle

REMAINDERS = ("keep", "drop", "pad", "mark")

_NOTHING = 1 << 24  # what a rank with nothing to give adds to the count of ranks with new data


def shard(parent: Stage, share: Share, remainder: str) -> Stage:
    number, shards = share.number, share.shards
    stage = Shard(parent, share, remainder)
    indexed = strided(parent, stage, number, shards, share)
    if indexed and remainder == "mark":
        total = parent.size or 0
        real = Computed("real", ENDLESS, lambda places: places * shards + number < total, indexed)
        return zipped((indexed, real))
    return indexed or stage


def rank_remainder(stage: Stage, size: int, remainder: str | None) -> str:
    """The remainder policy for sharding `stage` by rank, once that is known to be sound."""
    shuffles = [each for each in stage.walk() if isinstance(each, Shuffle | Reindexed | Mix)]
    if size > 1 and any(each.randomness and not each.randomness.seeded for each in shuffles):
        raise ValueError(
            "shard() follows a shuffle without a seed, so each rank would split a different "
            "order. Give shuffle(), list_files() or sample_from_datasets() a seed, or "
            "shuffle after shard()."
        )
    if remainder is None and stage.size is None:
        raise ValueError(
            "shard() cannot tell this pipeline's length, so say how ranks should end: "
            "remainder='drop' or 'pad' for equal steps, 'mark' or 'keep' to see each element "
            "once. Or fix the steps with repeat().shard().take(count)."
        )
    return remainder or "pad"


def check_ranks(root: Stage) -> None:
    """Raise if the job has grown since shard() was called, or end_together() is not last."""
    stages = list(root.walk())
    alone = any(each.share and each.share.by_rank and each.share.shards == 1 for each in stages)
    if alone and (size := ranks.current().size) > 1:
        raise RuntimeError(
            f"shard() was called before this process joined its {size} ranks, so each would read "
            "all the data.\n  Fix: build the pipeline after the process group, as in Lightning's "
            "train_dataloader()."
        )
    if any(isinstance(each, EndTogether) for each in list(root.walk(nested=False))[:-1]):
        raise ValueError("end_together() counts the loop's steps, so it must be the last stage.")


def unequal_steps(root: Stage) -> str | None:
    """A warning, if a stage after shard() may give ranks different numbers of elements."""
    share = root.share
    if not share or share.shards == 1 or share.may_differ or isinstance(root, EndTogether):
        return None
    if (cause := _uneven(root)) is None:
        return None
    return (
        f"{cause.title} follows shard(), so ranks may take different numbers of steps, and the "
        "longest may then wait for the others for ever. End the pipeline with end_together(), or "
        "with repeat().take(steps). If steps may differ, say shard(remainder='keep')."
    )


def _uneven(stage: Stage) -> Stage | None:
    """The first stage after shard() that leaves the length to the data."""
    if stage.size is not None or not stage.share:
        return None
    cause = next(filter(None, map(_uneven, stage.parents)), None)
    return cause or (stage if stage.varies_length and not _never_ends(stage) else None)


def _never_ends(stage: Stage) -> bool:
    stops = isinstance(stage, Take) or (isinstance(stage, Filter) and stage.stops)
    if stage.size is not None or stops:
        return stage.size == ENDLESS
    return bool(stage.parents) and all(map(_never_ends, stage.parents))


class Shard(Stage):
    """Reads a whole round, one element for each shard, so that all shards share its position."""

    def __init__(self, parent: Stage, share: Share, remainder: str) -> None:
        size = parent.size
        if remainder == "keep" and size is not None:
            size = max(size - share.number, 0)
        size = groups_in(size, share.shards, whole_only=remainder == "drop")
        super().__init__(f"shard({remainder})", parent, size=size)
        self.share = (parent.share or Share()).split(share)
        self.weight *= share.shards
        self._own, self._remainder = share, remainder

    def read(self, run: Run, start: Position) -> Items:
        number, shards = self._own.number, self._own.shards
        run = replace(run, ordered=True, shared=True)
        for members in _rounds(run.open(self.parent, start), shards):
            real = number < len(members)
            if len(members) < shards and (
                self._remainder == "drop" or (self._remainder == "keep" and not real)
            ):
                return
            element = members[number % len(members)][0]
            marked = self._remainder == "mark" and type(element) is not Failed
            yield (element, real) if marked else element, members[-1][1]


def _rounds(items: Items, size: int) -> Iterator[list[tuple[Any, Position]]]:
    while members := list(itertools.islice(items, size)):
        yield members


class EndTogether(Stage):
    """Ranks tell each other before each step whether they have an element.

    Its position is whether this rank is repeating its input, and the input's.
    """

    follows_data = True

    def __init__(self, parent: Stage, pads: bool) -> None:
        super().__init__(f"end_together({'pad' if pads else 'drop'})", parent)
        self._pads = pads

    def read(self, run: Run, start: Position) -> Items:
        repeating, before = start or (False, None)
        items, size = run.open(self.parent, before), ranks.current().size
        while True:
            item = next(items, None)
            if item is None and self._pads and size > 1:
                repeating, items = True, run.open(self.parent, None)
                item = next(items, None)
            own = int(not repeating) if item else _NOTHING
            empty, having = divmod(agreement.total(own), _NOTHING)
            if self._pads and empty and having:
                raise RuntimeError(
                    f"{empty} of {size} ranks have no elements, so they have none to repeat. "
                    "Use fewer ranks, or end_together(remainder='drop')."
                )
            if item is None or empty or not having:
                return
            yield item[0], (repeating, item[1])

    def check(self, position: Position) -> None:
        repeating, before = positions.fields(position, 2)
        positions.flag(repeating)
        self.parent.check(before)
