"""Stages that call the user's functions on elements."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from feedline.reader.pipeline import arguments
from feedline.reader.pipeline.arguments import integer
from feedline.reader.pipeline.indexed.tables import Computed, ElementSeeds
from feedline.reader.pipeline.parallel.pools import Workers
from feedline.reader.pipeline.recipe import Function, Recipe
from feedline.reader.pipeline.sizes import ENDLESS
from feedline.reader.pipeline.stages.errors import IgnoreErrors
from feedline.reader.pipeline.stages.interleave import Interleave
from feedline.reader.pipeline.stages.joining import zipped
from feedline.reader.pipeline.stages.mapping import Filter, RandomFunction, UserFunction, mapped
from feedline.reader.pipeline.stages.stateful import Scan, Transform


class Elements(Recipe):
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
        seeds = ElementSeeds(seed, beside=self._stage)
        if any(map(seeds.repeats, self._stage.walk())):
            warnings.warn(
                f"{function.title} has the seed of an earlier random_map, {seed}, so both draw the "
                "same numbers for each element. Give each a seed of its own.",
                stacklevel=2,
            )
        seeded = zipped((seeds, self._stage))
        stage = mapped(seeded, function, num_parallel_calls, deterministic, backend, timeout)
        return self._then(stage, name)

    def filter(self, predicate: Function, name: str | None = None) -> Self:
        return self._then(Filter(self._stage, UserFunction.of(predicate, "filter")), name)

    def take_while(self, predicate: Function, name: str | None = None) -> Self:
        """The elements before the first for which `predicate` is false."""
        function = UserFunction.of(predicate, "take_while")
        return self._then(Filter(self._stage, function, stops=True), name)

    def scan(self, initial_state: Any, scan_func: Function, name: str | None = None) -> Self:
        """`scan_func(state, element)` returns the next state and an output."""
        return self._then(Scan(self._stage, initial_state, scan_func), name)

    def transform(
        self, function: Callable[[Iterator[Any]], Iterable[Any]], name: str | None = None
    ) -> Self:
        """A stage of your own: for each pass, `function(elements)` makes an iterator of outputs.

        It resumes through that iterator's `get_state` and `set_state`, or else by running again.
        """
        return self._then(Transform(self._stage, function), name)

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

    def enumerate(self, start: int = 0, name: str | None = None) -> Self:
        """(number, element) for each element."""
        first = integer(start, "start")
        numbers = Computed(f"count({first})", ENDLESS, lambda places: first + places, self._stage)
        return self._then(zipped((numbers, self._stage)), name or "enumerate")

    def ignore_errors(
        self, log_warning: bool = False, name: str | None = None, *, max_errors: int | None = 100
    ) -> Self:
        """Skip up to `max_errors` elements a pass that fail upstream. stats() counts them."""
        limit = None if max_errors is None else integer(max_errors, "max_errors", minimum=0)
        return self._then(IgnoreErrors(self._stage, limit, log_warning), name)
