"""`Pipeline`: every kind of method in one class."""

import os
from collections.abc import Callable
from typing import Any, Self, TypeVar

from feedline.reader.pipeline import arguments
from feedline.reader.pipeline.arguments import AUTOTUNE, MEMORY_BUDGET, integer
from feedline.reader.pipeline.indexed.tables import Table
from feedline.reader.pipeline.methods.batches import Batches
from feedline.reader.pipeline.methods.elements import Elements
from feedline.reader.pipeline.methods.files import FileSources
from feedline.reader.pipeline.methods.order import Ordering
from feedline.reader.pipeline.methods.sources import Sources
from feedline.reader.pipeline.recipe import stage_of
from feedline.reader.pipeline.stages.buffering import Cache, FileCache, Prefetch

T = TypeVar("T")


class Pipeline(Sources, FileSources, Elements, Ordering, Batches):
    """A recipe for a stream of elements. Each method returns a new one, and each loop is a pass.

    Tuples and dicts are an element's structure, and a list is data. An outermost plain tuple is
    spread over a function's arguments. `name` is what stats() calls a stage.
    """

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

    def apply(self, transformation_func: Callable[[Self], T]) -> T:
        """`transformation_func(self)`, so that a chain of your own reads like the others."""
        result = transformation_func(self)
        stage_of(result)
        return result

    def reduce(
        self, initial_state: T, reduce_func: Callable[[T, Any], T], name: str | None = None
    ) -> T:
        """Read one pass, and return the last `state = reduce_func(state, element)`."""
        arguments.function_name(reduce_func, "reduce")
        state = initial_state
        with self.as_numpy_iterator() as elements:
            for element in elements:
                state = reduce_func(state, element)
        return state
