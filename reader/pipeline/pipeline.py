"""The stages that users add, under tf.data's names and arguments."""

import os
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

from feedline.reader import ranks
from feedline.reader.pipeline import arguments
from feedline.reader.pipeline.arguments import AUTOTUNE, MEMORY_BUDGET, integer
from feedline.reader.pipeline.indexed.tables import Computed, ElementSeeds, Table
from feedline.reader.pipeline.parallel.pools import Workers
from feedline.reader.pipeline.recipe import Recipe, stage_of
from feedline.reader.pipeline.run import Randomness
from feedline.reader.pipeline.sizes import ENDLESS
from feedline.reader.pipeline.stage import Stage
from feedline.reader.pipeline.stages import selecting
from feedline.reader.pipeline.stages.batching import Batch, Unbatch
from feedline.reader.pipeline.stages.buffering import Cache, FileCache, Prefetch
from feedline.reader.pipeline.stages.errors import IgnoreErrors
from feedline.reader.pipeline.stages.grouping import Buckets
from feedline.reader.pipeline.stages.interleave import Interleave
from feedline.reader.pipeline.stages.joining import Concatenate, zipped
from feedline.reader.pipeline.stages.mapping import Filter, RandomFunction, UserFunction, mapped

T = TypeVar("T")
Function = Callable[..., Any]

_UNKNOWN_CARDINALITY = -2


class Pipeline(Recipe):
    """A recipe for a stream of elements. Each method returns a new one, and each loop is a pass.

    Tuples and dicts are an element's structure, and a list is data. An outermost plain tuple is
    spread over a function's arguments. `name` is what stats() calls a stage.
    """

    def _then(self, stage: Stage, name: str | None) -> Self:
        return type(self)(stage, name)

    def map(
        self,
        map_func: Function,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        *,
        backend: str = "thread",
        timeout: float | None = None,
        name: str | None = None,
    ) -> Self:
        """`map_func` of each element, in order unless `deterministic` is False.

        Threads suit work that releases the GIL, and `backend="process"` suits pure Python.
        """
        function = UserFunction.of(map_func, "map")
        stage = mapped(self._stage, function, num_parallel_calls, deterministic, backend, timeout)
        return self._then(stage, name)

    def random_map(
        self,
        map_func: Function,
        seed: int | None = None,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        *,
        backend: str = "thread",
        timeout: float | None = None,
        name: str | None = None,
    ) -> Self:
        """`map_func(element, rng)`, whose draws depend only on seed, pass and position."""
        function = RandomFunction.of(map_func, "random_map")
        seeded = zipped((ElementSeeds(seed, beside=self._stage), self._stage))
        stage = mapped(seeded, function, num_parallel_calls, deterministic, backend, timeout)
        return self._then(stage, name)

    def filter(self, predicate: Function, name: str | None = None) -> Self:
        return self._then(Filter(self._stage, UserFunction.of(predicate, "filter")), name)

    def flat_map(self, map_func: Function, name: str | None = None) -> Self:
        """The pipelines that `map_func` makes from the elements, one after another."""
        function = UserFunction.of(map_func, "flat_map")
        stage = Interleave(self._stage, function, 1, 1, Workers(None, "thread"), ordered=True)
        stage.remedy = "try interleave() with num_parallel_calls"
        return self._then(stage, name)

    def interleave(
        self,
        map_func: Function,
        cycle_length: int | None = None,
        block_length: int | None = None,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        *,
        backend: str = "thread",
        name: str | None = None,
    ) -> Self:
        """`block_length` elements in turn from `cycle_length` pipelines that `map_func` makes."""
        stage = Interleave(
            self._stage,
            UserFunction.of(map_func, "interleave"),
            arguments.count_or_cores(cycle_length, "cycle_length"),
            1 if block_length is None else integer(block_length, "block_length", minimum=1),
            Workers(num_parallel_calls, backend),
            ordered=deterministic is None or deterministic,
        )
        return self._then(stage, name)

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
        return self._then(selecting.shuffle(self._stage, size, randomness), name)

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
        if num_shards is None and index is None:
            index, num_shards, _ = ranks.current()
            remainder = selecting.rank_remainder(self._stage, num_shards, remainder)
        shards, number = integer(num_shards, "num_shards", 1), integer(index, "index", 0)
        if number >= shards:
            raise ValueError(f"index must be below num_shards, which is {shards}, not {number}.")
        remainder = arguments.one_of(remainder or "keep", "remainder", selecting.REMAINDERS)
        return self._then(selecting.shard(self._stage, shards, number, remainder), name)

    def batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Self:
        """Stack each component along a new first axis. It is one copy, so it is never parallel."""
        return self._then(Batch(self._stage, batch_size, drop_remainder), name)

    def padded_batch(
        self,
        batch_size: int,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Self:
        """Like batch, but pad each axis at its end: to a given size, or for None to the longest."""
        padding = padded_shapes, padding_values
        return self._then(Batch(self._stage, batch_size, drop_remainder, padding), name)

    def bucket_by_sequence_length(
        self,
        element_length_func: Function,
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        padded_shapes: Any = None,
        padding_values: Any = None,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Self:
        """Padded batches of similar lengths. A boundary is the least length of the next bucket."""
        stage = Buckets(
            self._stage,
            UserFunction.of(element_length_func, "bucket_by_sequence_length"),
            bucket_boundaries,
            bucket_batch_sizes,
            None if no_padding else (padded_shapes, padding_values),
            pad_to_bucket_boundary and not no_padding,
            drop_remainder,
        )
        return self._then(stage, name)

    def unbatch(self, name: str | None = None) -> Self:
        return self._then(Unbatch(self._stage), name)

    def enumerate(self, start: int = 0, name: str | None = None) -> Self:
        """(number, element) for each element."""
        first = integer(start, "start")
        numbers = Computed(f"count({first})", ENDLESS, lambda places: first + places, self._stage)
        return self._then(zipped((numbers, self._stage)), name or "enumerate")

    def concatenate(self, dataset: "Pipeline", name: str | None = None) -> Self:
        return self._then(Concatenate(self._stage, stage_of(dataset)), name)

    def cache(self, filename: str | os.PathLike[str] = "", name: str | None = None) -> Self:
        """Replay the first whole pass, from memory or from a file of pickles."""
        stage = self._stage
        if filename:
            return self._then(FileCache(stage, filename), name)
        fixed = isinstance(stage, Table) and not any(each.randomness for each in stage.walk())
        return self._then(stage if fixed else Cache(stage), name)

    def prefetch(
        self,
        buffer_size: int | None = AUTOTUNE,
        name: str | None = None,
        *,
        timeout: float | None = None,
        memory_budget: int = MEMORY_BUDGET,
    ) -> Self:
        """Read ahead on a thread. AUTOTUNE holds what fits in `memory_budget` bytes."""
        timeout = arguments.seconds(timeout, "timeout")
        if buffer_size is None or buffer_size == AUTOTUNE:
            budget = integer(memory_budget, "memory_budget", minimum=1)
            return self._then(Prefetch(self._stage, 1, budget, timeout), name)
        if integer(buffer_size, "buffer_size", minimum=0) == 0 and timeout is None:
            return self._then(self._stage, name)
        return self._then(Prefetch(self._stage, max(buffer_size, 1), None, timeout), name)

    def ignore_errors(
        self, log_warning: bool = False, name: str | None = None, *, max_errors: int | None = 100
    ) -> Self:
        """Skip up to `max_errors` elements a pass that fail upstream. stats() counts them."""
        limit = None if max_errors is None else integer(max_errors, "max_errors", minimum=0)
        return self._then(IgnoreErrors(self._stage, limit, log_warning), name)

    def apply(self, transformation_func: Callable[[Self], T]) -> T:
        """`transformation_func(self)`, so that a chain of your own reads like the others."""
        result = transformation_func(self)
        stage_of(result)
        return result


def _count_or_all(count: int | None) -> int | float:
    return ENDLESS if count is None or integer(count, "count") < 0 else int(count)
