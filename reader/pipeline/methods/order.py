"""Stages that choose which elements come, and in what order."""

from typing import Self

from feedline.reader import ranks
from feedline.reader.pipeline import arguments
from feedline.reader.pipeline.arguments import integer
from feedline.reader.pipeline.recipe import Recipe, stage_of
from feedline.reader.pipeline.run import Randomness
from feedline.reader.pipeline.sizes import ENDLESS, Share
from feedline.reader.pipeline.stages import selecting, sharding, shuffling
from feedline.reader.pipeline.stages.joining import Concatenate

_UNKNOWN_CARDINALITY = -2


class Ordering(Recipe):
    def shuffle(
        self,
        buffer_size: int,
        seed: int | None = None,
        reshuffle_each_iteration: bool | None = True,
        name: str | None = None,
    ) -> Self:
        """Draw from a sliding buffer. `shuffle(pipeline.cardinality())` shuffles everything."""
        whole = buffer_size == _UNKNOWN_CARDINALITY
        size = ENDLESS if whole else integer(buffer_size, "buffer_size", minimum=1)
        randomness = Randomness(seed, reshuffle_each_iteration is None or reshuffle_each_iteration)
        return self._then(shuffling.shuffle(self._stage, size, randomness), name)

    def repeat(self, count: int | None = None, name: str | None = None) -> Self:
        """`count` passes in a row; None and -1 mean for ever."""
        return self._then(selecting.repeat(self._stage, _count_or_all(count)), name)

    def take(self, count: int, name: str | None = None) -> Self:
        """The first `count` elements; -1 means all."""
        limit = _count_or_all(count)
        stage = selecting.take(self._stage, limit) if isinstance(limit, int) else self._stage
        return self._then(stage, name)

    def skip(self, count: int, name: str | None = None) -> Self:
        """All but the first `count` elements; -1 skips them all."""
        limit = _count_or_all(count)
        if isinstance(limit, int):
            return self._then(selecting.skip(self._stage, limit), name)
        return self.take(0, name)

    def shard(
        self,
        num_shards: int | None = None,
        index: int | None = None,
        name: str | None = None,
        *,
        remainder: str | None = None,
    ) -> Self:
        """Every `num_shards`th element from `index`. Without those two, this rank's share.

        `remainder` settles a last round that is too short for all shards. "keep" leaves them
        uneven, "drop" drops it, "pad" fills it with repeats, and "mark" pads and yields
        (element, is_real). Ranks pad by default, and explicit shards keep.
        """
        by_rank, may_differ = num_shards is None and index is None, remainder == "keep"
        if by_rank:
            index, num_shards, _ = ranks.current()
            remainder = sharding.rank_remainder(self._stage, num_shards, remainder)
        shards, number = integer(num_shards, "num_shards", 1), integer(index, "index", 0)
        if number >= shards:
            raise ValueError(f"index must be below num_shards, which is {shards}, not {number}.")
        remainder = arguments.one_of(remainder or "keep", "remainder", sharding.REMAINDERS)
        share = Share(number, shards, remainder in ("drop", "pad"), may_differ, by_rank)
        return self._then(sharding.shard(self._stage, share, remainder), name)

    def end_together(self, remainder: str = "drop", name: str | None = None) -> Self:
        """Give all ranks the same number of steps. It comes last, and all ranks must read it.

        "drop" ends with the shortest rank. "pad" ends with the longest, as the others start again.
        """
        pads = arguments.one_of(remainder, "remainder", ("drop", "pad")) == "pad"
        return self._then(sharding.EndTogether(self._stage, pads), name)

    def concatenate(self, dataset: Recipe, name: str | None = None) -> Self:
        return self._then(Concatenate(self._stage, stage_of(dataset)), name)


def _count_or_all(count: int | None) -> int | float:
    return ENDLESS if count is None or integer(count, "count") < 0 else int(count)
