"""Stages that group elements into batches, or split them again."""

import bisect
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Any

from feedline.reader.engine.buffers import BufferPool
from feedline.reader.pipeline import elements
from feedline.reader.pipeline.arguments import MEMORY_BUDGET, integer
from feedline.reader.pipeline.indexed.orders import Order, WholeBatches
from feedline.reader.pipeline.indexed.tables import Rows, Table
from feedline.reader.pipeline.run import Failed, Items, Position, Run
from feedline.reader.pipeline.stacking import padded, stacked
from feedline.reader.pipeline.stage import ENDLESS, Stage, groups_in
from feedline.reader.pipeline.stages.mapping import UserFunction

Padding = tuple[Any, Any]  # padded_shapes and padding_values


class Batch(Stage):
    remedy = "try smaller elements, such as uint8 images that the model converts"

    def __init__(
        self, parent: Stage, batch_size: int, drop_remainder: bool, padding: Padding | None = None
    ) -> None:
        self.batch_size = integer(batch_size, "batch_size", minimum=1)
        self.whole_only, self._padding = bool(drop_remainder), padding
        label = f"batch({self.batch_size * parent.weight}{', whole' if drop_remainder else ''})"
        super().__init__(
            label, parent, size=groups_in(parent.size, self.batch_size, drop_remainder)
        )
        self.title = f"{'padded_batch' if padding else 'batch'}({batch_size})"
        self.weight = 1  # the same global batch makes the same steps on any number of shards

    def read(self, run: Run, start: Position) -> Items:
        parent, size, pool = self.parent, self.batch_size, BufferPool(MEMORY_BUDGET)
        if self._padding is not None:
            shapes, values = self._padding
            return self._collect(run, start, partial(padded, shapes=shapes, values=values))
        if not isinstance(parent, Table):
            return self._collect(run, start, partial(stacked, pool=pool))
        stop = self.size * size if self.whole_only and self.size is not None else parent.size
        return parent.gather(run, start, size, stop, partial(Rows.in_batches, size=size, pool=pool))

    def _collect(self, run: Run, start: Position, combine: Callable[[list[Any]], Any]) -> Items:
        members: list[Any] = []
        size = self.batch_size
        for element, position in run.open(self.parent, start):
            if type(element) is Failed:  # as in tf.data, it takes its batch with it
                members = []
                yield element, position
                continue
            members.append(element)
            if len(members) == size:
                yield _combined(combine, members, run, self.title), position
        if members and not self.whole_only:
            yield _combined(combine, members, run, self.title), position

    def reindex(self, order: Order) -> Stage | None:
        if not self.whole_only:
            return None
        parent = self.parent.reindex(WholeBatches(order, self.batch_size))
        return parent and Batch(parent, self.batch_size, True, self._padding)


def _combined(combine: Callable[[list[Any]], Any], members: list[Any], run: Run, title: str) -> Any:
    """The batch of `members`, which are let go of."""
    try:
        return combine(members)
    except ValueError as error:
        error.add_note(f"In {title}.")
        return run.fail(error)
    finally:
        members.clear()


class Buckets(Stage):
    """Its position is that of the oldest waiting input, and how far each bucket has got."""

    follows_data = True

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
        self._to_boundary, self._whole_only = to_boundary, drop_remainder

    def read(self, run: Run, start: Position) -> Items:
        sizes = [*self._sizes, 1]  # a bad element goes alone, through one more bucket
        first, before, done = start or (0, None, [0] * len(sizes))
        done = list(done)  # for each bucket, the number of the input after its last batch
        buckets: list[list[Any]] = [[] for _ in sizes]
        oldest: dict[int, tuple[int, Position]] = {}  # of each bucket that has any, oldest first
        combine = [self._combiner(bucket) for bucket in range(len(sizes))]

        def flush(bucket: int) -> tuple[Any, Position]:
            del oldest[bucket]
            done[bucket] = first
            anchor = next(iter(oldest.values()), (first, before))
            batch = _combined(combine[bucket], buckets[bucket], run, self.title)
            return batch, (*anchor, tuple(done))

        for element, after in run.in_order().open(self.parent, before):
            bucket, element = self._sort(run, element)
            if first >= done[bucket]:
                oldest.setdefault(bucket, (first, before))
                buckets[bucket].append(element)
            first, before = first + 1, after
            if len(buckets[bucket]) == sizes[bucket]:
                yield flush(bucket)
        if not self._whole_only:
            yield from map(flush, sorted(oldest))

    def _sort(self, run: Run, element: Any) -> tuple[int, Any]:
        length = self._length.attempt(element)
        if type(length) is Failed:
            return len(self._sizes), run.fail(length.error)
        bucket = bisect.bisect_right(self._boundaries, length)
        if self._to_boundary and bucket == len(self._boundaries):
            error = ValueError(
                f"An element of length {length} is not below the last of the bucket_boundaries "
                f"{self._boundaries}, as pad_to_bucket_boundary needs. Add a larger boundary."
            )
            return len(self._sizes), run.fail(error)
        return bucket, element

    def _combiner(self, bucket: int) -> Callable[[list[Any]], Any]:
        if bucket == len(self._sizes):
            return lambda failures: failures[0]
        if self._padding is None:
            return partial(stacked, pool=BufferPool(MEMORY_BUDGET // len(self._sizes)))
        shapes, values = self._padding
        bounded = self._to_boundary and bucket < len(self._boundaries)
        unknown = self._boundaries[bucket] - 1 if bounded else None
        return partial(padded, shapes=shapes, values=values, unknown=unknown)


class Unbatch(Stage):
    """Its position is the input's before the current batch, and how many rows of that are out."""

    follows_data = True

    def __init__(self, parent: Stage) -> None:
        super().__init__("unbatch", parent, size=ENDLESS if parent.size == ENDLESS else None)
        if isinstance(parent, Batch) and parent.whole_only and parent.size is not None:
            self.size = parent.size * parent.batch_size

    def read(self, run: Run, start: Position) -> Items:
        before, done = start or (None, 0)
        for batch, after in run.in_order().open(self.parent, before):
            for count, row in enumerate(islice(_rows(batch, run), done, None), done + 1):
                yield row, (before, count)
            before, done = after, 0


def _rows(batch: Any, run: Run) -> Iterable[Any]:
    if type(batch) is Failed:
        return [batch]
    try:
        columns = elements.map_components(elements.as_array, batch)
        elements.common_length(columns, "unbatch")
    except ValueError as error:
        return [run.fail(error)]
    return elements.in_step(columns)
