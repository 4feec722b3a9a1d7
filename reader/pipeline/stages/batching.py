"""Stages that group elements into batches, or split them again."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from operator import methodcaller
from typing import Any

from feedline.reader.engine.buffers import BufferPool
from feedline.reader.pipeline import elements, frames, positions
from feedline.reader.pipeline.arguments import MEMORY_BUDGET, integer
from feedline.reader.pipeline.indexed.orders import Order, WholeBatches
from feedline.reader.pipeline.indexed.tables import Table
from feedline.reader.pipeline.run import Failed, Items, Position, Run
from feedline.reader.pipeline.sizes import ENDLESS, groups_in
from feedline.reader.pipeline.stacking import padded, stacked
from feedline.reader.pipeline.stage import Stage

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
        parent, size = self.parent, self.batch_size
        if self._padding is not None:
            shapes, values = self._padding
            return self._collect(run, start, partial(padded, shapes=shapes, values=values))
        if parent.columnar and not run.tolerant:
            stack = partial(stacked, pool=BufferPool(MEMORY_BUDGET))
            noted = partial(combined, stack, run=run, title=self.title)
            return frames.in_batches(parent.frames(run, start), size, self.whole_only, noted)
        if not isinstance(parent, Table):
            return self._collect(run, start, partial(stacked, pool=BufferPool(MEMORY_BUDGET)))
        stop = self.size * size if self.whole_only and self.size is not None else parent.size
        return parent.gather(run, start, size, stop, methodcaller("in_batches", size, {}))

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
                yield combined(combine, members, run, self.title), position
        if members and not self.whole_only:
            yield combined(combine, members, run, self.title), position

    def check(self, position: Position) -> None:
        self.parent.check(position)
        if isinstance(self.parent, Table):
            self.parent.check_step(position, self.batch_size * self.parent.weight)

    def reindex(self, order: Order) -> Stage | None:
        if not self.whole_only:
            return None
        parent = self.parent.reindex(WholeBatches(order, self.batch_size))
        return parent and Batch(parent, self.batch_size, True, self._padding)


def combined(combine: Callable[[list[Any]], Any], members: list[Any], run: Run, title: str) -> Any:
    """The batch of `members`, which are let go of."""
    try:
        return combine(members)
    except ValueError as error:
        error.add_note(f"In {title}.")
        return run.fail(error)
    finally:
        members.clear()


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

    def check(self, position: Position) -> None:
        before, done = positions.fields(position, 2)
        positions.number(done, 1, self.parent.batch_size if type(self.parent) is Batch else None)
        self.parent.validate(before)


def _rows(batch: Any, run: Run) -> Iterable[Any]:
    if type(batch) is Failed:
        return [batch]
    try:
        columns = elements.map_components(elements.as_array, batch)
        elements.common_length(columns, "unbatch")
    except ValueError as error:
        return [run.fail(error)]
    return elements.in_step(columns)
