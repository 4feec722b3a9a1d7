"""Stages that sort their input into groups, and pass each on when it is full."""

import bisect
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from feedline.reader.engine.buffers import BufferPool
from feedline.reader.pipeline import positions
from feedline.reader.pipeline.arguments import MEMORY_BUDGET, integer
from feedline.reader.pipeline.run import Failed, Items, Position, Run
from feedline.reader.pipeline.stacking import padded, stacked
from feedline.reader.pipeline.stage import Stage
from feedline.reader.pipeline.stages.backlog import Backlog, Tag
from feedline.reader.pipeline.stages.batching import Padding, combined
from feedline.reader.pipeline.stages.mapping import UserFunction

Combine = Callable[[Any, list[Any]], Any]  # a group's key and members, to one element


class Grouping(Stage):
    """Its position is a Backlog's. Groups that are left at the end come in order of their keys."""

    follows_data = varies_length = True
    whole_only = False

    @abstractmethod
    def key(self, element: Any) -> Any:
        """The element's group, or a Failed."""

    @abstractmethod
    def group_size(self, key: Any) -> int: ...

    @abstractmethod
    def combiner(self) -> Combine: ...

    def read(self, run: Run, start: Position) -> Items:
        return self._groups(run, Backlog(self.parent, run, start))

    def _groups(
        self, run: Run, backlog: Backlog, passed_on: Callable[[Any, int], bool] | None = None
    ) -> Items:
        groups: dict[Any, tuple[int, list[Tag], list[Any]]] = {}
        combine = self.combiner()

        def flush(key: Any) -> tuple[Any, Position]:
            _, tags, members = groups.pop(key)
            backlog.release(tags)
            return combined(partial(combine, key), members, run, self.title), backlog.position()

        for tag, element in backlog:
            key = self.key(element)
            repeated = passed_on and passed_on(key, sum(tag))
            if repeated or type(key) is Failed:
                backlog.release([] if type(element) is Failed else [tag])
                if not repeated:
                    yield run.fail(key.error), backlog.position()
                continue
            if key not in groups:
                groups[key] = self.group_size(key), [], []
            size, tags, members = groups[key]
            tags.append(tag)
            members.append(element)
            if len(members) == size:
                yield flush(key)
        if not self.whole_only:
            yield from map(flush, sorted(groups))

    def check(self, position: Position) -> None:
        Backlog.check(self.parent, position)


class Buckets(Grouping):
    """Early states have another position, of three fields.

    They are the number of the oldest waiting input, the position before that, and for each bucket
    and then for bad elements, the number of the input after the last that was passed on.
    """

    def __init__(
        self,
        parent: Stage,
        length: UserFunction,
        boundaries: Sequence[int],
        batch_sizes: Sequence[int],
        padding: Padding | None,
        to_boundary: bool,
        drop_remainder: bool,
    ) -> None:
        self._boundaries = [integer(each, "A bucket boundary") for each in boundaries]
        self._sizes = [integer(each, "A bucket's batch size", minimum=1) for each in batch_sizes]
        if len(self._sizes) != len(self._boundaries) + 1:
            raise ValueError(
                f"{len(self._boundaries)} bucket_boundaries make {len(self._boundaries) + 1} "
                f"buckets, but there are {len(self._sizes)} bucket_batch_sizes."
            )
        if self._boundaries != sorted(self._boundaries):
            raise ValueError(f"bucket_boundaries must increase, unlike {self._boundaries}.")
        super().__init__(f"buckets({self._boundaries}, {self._sizes})", parent)
        self.title, self._length, self._padding = length.title, length, padding
        self._to_boundary, self.whole_only = to_boundary, drop_remainder

    def read(self, run: Run, start: Position) -> Items:
        if start is None or len(start) == 2:
            return super().read(run, start)
        first, before, done = start
        backlog = Backlog(self.parent, run, ((first, before), ()))
        return self._groups(
            run, backlog, lambda key, number: number < done[-1 if type(key) is Failed else key]
        )

    def check(self, position: Position) -> None:
        if len(positions.fields(position)) != 3:
            super().check(position)
            return
        first, before, done = position
        super().check(((first, before), ()))
        for number in positions.fields(done, len(self._sizes) + 1):
            positions.number(number, most=self.parent.size)

    def key(self, element: Any) -> Any:
        length = self._length.attempt(element)
        if type(length) is Failed:
            return length
        bucket = bisect.bisect_right(self._boundaries, length)
        if self._to_boundary and bucket == len(self._boundaries):
            error = ValueError(
                f"An element of length {length} is not below the last of the bucket_boundaries "
                f"{self._boundaries}, as pad_to_bucket_boundary needs. Add a larger boundary."
            )
            return Failed(error)
        return bucket

    def group_size(self, key: int) -> int:
        return self._sizes[key]

    def combiner(self) -> Combine:
        if self._padding is None:
            pool = BufferPool(MEMORY_BUDGET)
            return lambda _, members: stacked(members, pool)
        shapes, values = self._padding
        return lambda bucket, members: padded(
            members, shapes, values, self._boundaries[bucket] - 1 if self._to_boundary else None
        )
