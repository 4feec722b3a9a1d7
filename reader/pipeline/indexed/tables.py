"""Stages with random access. They run no user code, so any row is there for the asking."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from operator import methodcaller
from typing import Any

import numpy as np

from feedline.reader.exact import RoundingError
from feedline.reader.nest import flatten
from feedline.reader.pipeline import elements, positions
from feedline.reader.pipeline.arguments import MEMORY_BUDGET
from feedline.reader.pipeline.elements import Array
from feedline.reader.pipeline.indexed.orders import Indices, Laps, Order
from feedline.reader.pipeline.reuse import is_shared
from feedline.reader.pipeline.run import Items, Position, Randomness, Run
from feedline.reader.pipeline.sizes import ENDLESS, Share
from feedline.reader.pipeline.stage import Stage

_END = -1  # shards differ in length, so their end is not a count
_FIRST_STRETCH, _LONGEST_STRETCH = 1 << 8, 1 << 14
_GATHER_BYTES = 1 << 16  # smaller batches are gathered several at a time
_MOST_SPARES = 16  # enough for a prefetch queue

Spares = dict[int, list[Array]]  # the batches that one pass has made, by their source


class Rows:
    """Rows of one array that have been chosen, and not yet read."""

    def __init__(self, array: Array, indices: Indices | None = None) -> None:
        self.array = array
        self.stored = indices is not None
        self.indices = np.arange(len(array)) if indices is None else indices

    def one_by_one(self) -> Iterable[Any]:
        array = self.array
        if array.ndim == 1:
            return iter(array[self.indices])
        return (array[index].copy() for index in self.indices.tolist())

    def in_batches(self, size: int, spares: Spares) -> Iterable[Array]:
        array, whole = self.array, len(self.indices) // size * size
        batches = self.indices[:whole].reshape(-1, size)
        rest = [self.indices[whole:]] if whole < len(self.indices) else []
        nbytes = max(array[:1].nbytes * size, 1)
        contiguous = array.flags.c_contiguous  # else take() would first copy it all
        take = partial(array.take, axis=0) if contiguous else array.__getitem__
        if (together := _GATHER_BYTES // nbytes) > 1:
            groups = (batches[at : at + together] for at in range(0, len(batches), together))
            return chain(chain.from_iterable(map(take, groups)), map(take, rest))
        if not (self.stored and contiguous) or array.dtype.hasobject:
            return map(take, chain(batches, rest))
        most = min(max(MEMORY_BUDGET // nbytes, 2), _MOST_SPARES)
        return self._into_spares(chain(batches, rest), spares.setdefault(id(array), []), most)

    def _into_spares(
        self, batches: Iterable[Indices], spares: list[Array], most: int
    ) -> Iterator[Array]:
        """Fill an earlier batch that nothing refers to any more.

        It is still in the processor's cache, where new memory may cost a fault for each page.
        """
        array = self.array
        for indices in batches:
            for number in range(len(spares)):
                if not is_shared(spares, number) and len(spares[number]) >= len(indices):
                    break
            else:
                number = -1
                del spares[: len(spares) >= most]
                spares.append(np.empty((len(indices), *array.shape[1:]), array.dtype))
            # The indices are sound, and checking them would make take() write through a buffer.
            yield array.take(indices, 0, spares[number][: len(indices)], "clip")


class Table(Stage):
    """Its position is a count, so it resumes without reading anything again."""

    size: int | float
    remedy = "try batch() straight after the source, which gathers rows at once"

    @abstractmethod
    def locate(self, run: Run, indices: Indices, laps: Laps) -> Any:
        """The structure of an element, with `Rows` for each component."""

    def read(self, run: Run, start: Position) -> Items:
        return self.gather(run, start, 1, self.size, methodcaller("one_by_one"))

    def gather(
        self,
        run: Run,
        position: Position,
        step: int,
        stop: int | float,
        fetch: Callable[[Rows], Iterable[Any]],
    ) -> Items:
        """Elements of `step` rows each. Indices are worked out for a long stretch at a time."""
        start, stretch = self._index_at(position), min(_FIRST_STRETCH * step, _LONGEST_STRETCH)
        while start < stop:
            end = int(min(start + -(-stretch // step) * step, stop))
            rows = self.locate(run, np.arange(start, end), np.full(end - start, run.lap, np.uint64))
            stride = step * self.weight
            after = range(start * self.weight + stride, end * self.weight, stride)
            last = _END if end == stop else end * self.weight
            yield from zip(elements.in_step(rows, fetch), chain(after, [last]), strict=False)
            start, stretch = end, min(4 * stretch, _LONGEST_STRETCH)

    def check(self, position: Position) -> None:
        # With other shard counts, the last round may lie beyond this shard's end.
        least = 0 if self.size == ENDLESS else _END
        positions.number(position, least, (self.size + 1) * self.weight - 1)

    def check_step(self, position: Position, step: int) -> None:
        """`position` must lie between two of `gather`'s elements."""
        fits = position == _END or position % step == 0
        positions.expect(fits, f"a multiple of the batch size, {step}", position)

    def _index_at(self, position: Position) -> int:
        if position == _END:
            return int(self.size)
        index, spare = divmod(position or 0, self.weight)
        if spare:
            raise ValueError(
                f"This state was saved after {position} elements over all shards, which "
                f"{self.weight} shards cannot share evenly. Resume on the earlier number of ranks. "
                "To be free to change it, keep the global batch size, and repeat() before shard()."
            )
        return int(index)

    def reindex(self, order: Order) -> Stage:
        return Reindexed(self, order)

    def identify(self, run: Run, position: Position) -> str | None:
        place = np.array([self._index_at(position) - 1])
        located = flatten(self.locate(run, place, np.array([run.lap], np.uint64)))
        return next((f"index {rows.indices[0]}" for rows in located if rows.stored), None)


class Slices(Table):
    def __init__(self, method: str, tensors: Any) -> None:
        try:
            self._columns = elements.map_components(elements.as_array, tensors)
        except RoundingError:
            raise
        except ValueError as error:
            raise ValueError(
                f"{method}() needs rectangular data, and a list counts as one array. Put separate "
                "arrays in a tuple, and read rows of different lengths with from_generator()."
            ) from error
        size = elements.common_length(self._columns, method)
        super().__init__(f"{method}({size})", size=size)

    def locate(self, run: Run, indices: Indices, laps: Laps) -> Any:
        return elements.map_components(lambda column: Rows(column, indices), self._columns)


class Computed(Table):
    """Values that follow from their index. `beside` is the stage they will be zipped with."""

    def __init__(
        self,
        label: str,
        size: int | float,
        values: Callable[[Indices], Array],
        beside: Stage | None = None,
    ) -> None:
        super().__init__(label, size=size)
        self._values = values
        self.weight = beside.weight if beside else 1

    def locate(self, run: Run, indices: Indices, laps: Laps) -> Rows:
        return Rows(self._values(indices))


class ElementSeeds(Table):
    """A seed for each element of `beside`, different in every pass, lap and shard."""

    def __init__(self, seed: int | None, beside: Stage) -> None:
        super().__init__(f"seeds({seed})", size=ENDLESS)
        self.randomness: Randomness = Randomness(seed)
        self.weight = beside.weight
        self._share = beside.share or Share()

    def repeats(self, stage: Stage) -> bool:
        """Whether `stage` gives the same seeds."""
        return self.randomness.seeded and type(stage) is ElementSeeds and stage.label == self.label

    def locate(self, run: Run, indices: Indices, laps: Laps) -> Rows:
        seeds = np.empty((len(indices), 4), np.uint64)
        seeds[:, 0], seeds[:, 1] = run.seed(self.randomness)
        seeds[:, 2] = laps
        seeds[:, 3] = indices * self._share.shards + self._share.number
        return Rows(seeds.view(np.uint32))


class Reindexed(Table):
    def __init__(self, table: Table, order: Order) -> None:
        super().__init__(order.label, table, size=order.size)
        self.title = f"{table.title}.{order.label}"
        self.randomness = order.randomness
        self._table, self._order = table, order
        if order.share:
            self.share = (self.share or Share()).split(order.share)
            self.weight *= order.share.shards

    def locate(self, run: Run, indices: Indices, laps: Laps) -> Any:
        return self._table.locate(run, *self._order.sources(run, indices, laps))


class ZippedTables(Table):
    """A zip of tables."""

    def __init__(self, label: str, tables: Any) -> None:
        members: list[Table] = flatten(tables)
        super().__init__(label, *members, size=min(table.size for table in members))
        self.title, self._tables = "zip", tables

    def locate(self, run: Run, indices: Indices, laps: Laps) -> Any:
        return elements.map_components(lambda table: table.locate(run, indices, laps), self._tables)
