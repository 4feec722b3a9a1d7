"""Sources that can only be read in order."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from feedline.reader.exact import first_changed
from feedline.reader.nest import rebuild
from feedline.reader.pipeline import positions, snapshots, states
from feedline.reader.pipeline.arguments import function_name
from feedline.reader.pipeline.elements import as_array, copy_arrays
from feedline.reader.pipeline.run import Failed, Items, Position, Run
from feedline.reader.pipeline.snapshots import Snapshot, is_stateful
from feedline.reader.pipeline.stage import Stage
from feedline.reader.queues import FIFOQueue
from feedline.reader.resumable import MOST_REREAD

Source = Callable[..., Iterable[Any]] | Iterable[Any]


class Generated(Stage):
    """Its position is a count, so resuming runs the generator again up to there.

    For a source with a state of its own, it is the count and that state.
    """

    remedy = "try moving its work into a parallel map()"

    def __init__(self, source: Any, args: Any, types: Any) -> None:
        iterable = isinstance(source, Iterable) and not callable(source)
        name = type(source).__name__ if iterable else function_name(source, "from_generator")
        super().__init__("from_generator")
        self.title = f"from_generator({name})"
        self._source = source
        self._types, self._args = types, () if args is None else tuple(args)
        self._initial = None  # to take an iterator back to its start
        if isinstance(source, Iterator):
            if not is_stateful(source):
                raise TypeError(
                    "from_generator() needs a new generator for every pass. "
                    "Pass the function that makes it: `numbers`, not `numbers()`."
                )
            self._initial = Snapshot(self._source.get_state, self.title)

    def read(self, run: Run, start: Position) -> Items:
        if start is not None and isinstance(self._source, FIFOQueue):
            raise ValueError(
                f"{self.title} cannot go on from item {start}, because a queue cannot be read "
                "again. Start a new pass. To retry after a timeout, call dequeue(timeout=) instead."
            )
        items = self._items(run, start)
        return items if self._types is None else self._typed(run, items)

    def check(self, position: Position) -> None:
        if type(position) not in (list, tuple):
            positions.number(position, most=MOST_REREAD)
            return
        count, snapshot = positions.fields(position, 2)
        positions.number(count, 1)
        snapshots.check(snapshot)

    def set_epoch(self, epoch: int) -> None:
        if hasattr(self._source, "set_epoch"):
            self._source.set_epoch(epoch)

    def _items(self, run: Run, start: Position) -> Items:
        wanted, snapshot = start if type(start) in (list, tuple) else (start or 0, None)
        # A Backlog opens its input at several places in a row, each further on than the last.
        lap, count, iterator = run.memo.pop(self, (None, 0, None))
        get_state = None
        if snapshot is not None:
            count, (iterator, get_state) = wanted, self._open(snapshot)
        elif lap != run.lap or not 0 < count <= wanted:
            count, iterator = 0, None
        try:
            if iterator is None:
                iterator, get_state = self._open(None)
            for element in iterator:
                count += 1
                if count > wanted:  # copied, as it may fill the same array for its next item
                    after = (count, Snapshot(get_state, self.title)) if get_state else count
                    yield copy_arrays(element), after
        except GeneratorExit:
            if run.ordered and start is not None and get_state is None:
                run.memo[self] = run.lap, count, iterator
            raise
        except Exception as error:
            failed, count = self._fail(run, error, count), count + 1
            if count > wanted:
                yield failed, count
        if count < wanted:
            raise ValueError(
                f"This state was saved after {wanted} items of {self.title}, which now has only "
                f"{count}. To be resumed, a generator must give the same items every time."
            )

    def _open(self, snapshot: Any) -> tuple[Iterator[Any], Any]:
        """An iterator from `snapshot` on, and the `get_state` that follows it, if any."""
        made = self._source(*self._args) if callable(self._source) else self._source
        snapshot = snapshot or self._initial
        iterator = iter(made)
        keeper: Any = next(filter(is_stateful, (iterator, made)), None)
        if snapshot is not None:
            positions.expect(keeper is not None, f"a count of {self.title}'s items", snapshot)
            keeper.set_state(snapshots.restore(snapshot))
            iterator = iterator if keeper is iterator else iter(made)
        return iterator, None if keeper is None else keeper.get_state

    def _typed(self, run: Run, items: Items) -> Items:
        for element, position in items:
            try:
                typed = element if type(element) is Failed else _cast(element, self._types)
            except Exception as error:
                typed = self._fail(run, error, _count(position) - 1)
            yield typed, position

    def _fail(self, run: Run, error: Exception, number: int) -> Failed:
        error.add_note(f"In {self.title}, at item {number}.")
        return run.fail(error)

    def identify(self, run: Run, position: Position) -> str:
        return f"item {_count(position) - 1} of {self.title}"


class Nested(Generated):
    """A pipeline as a source. Its position is a count, and that pipeline's recipe and position."""

    def __init__(self, pipeline: Iterable[Any], stage: Stage, types: Any) -> None:
        super().__init__(pipeline, None, types)
        self._stage, self._recipe, self.rereads = stage, stage.signature(), stage.rereads
        self.nested_passes = stage.all_passes()

    def walk(self, nested: bool = True) -> Iterator[Stage]:
        if nested:
            yield from self._stage.walk()
        yield self

    def check(self, position: Position) -> None:
        if type(position) not in (list, tuple) or len(position) != 3:
            super().check(position)
            return
        count, recipe, inner = position
        positions.number(count, 1)
        states.check_signature(str(recipe), self._recipe)
        self._stage.check(inner)

    def _items(self, run: Run, start: Position) -> Items:
        if not run.gauges:  # within flat_map(), whose pass knows nothing of this one's seeds
            yield from super()._items(run, start)
            return
        counted = start is None or type(start) is int
        count, _, inner = (start or 0, None, None) if counted else positions.fields(start, 3)
        alone = run.alone().after(self._stage.own_passes())
        for key in self._stage.own_passes():
            key.passes = max(key.passes, alone.seeds[key].pass_number + 1)
        items = islice(alone.open(self._stage, inner), count if counted else 0, None)
        for count, (element, inner) in enumerate(items, count + 1):  # noqa: B020
            yield element, (count, self._recipe, inner)


def _count(position: Position) -> int:
    return int(position[0] if type(position) in (list, tuple) else position)


def _cast(element: Any, types: Any) -> Any:
    if isinstance(types, Mapping):
        return {key: _cast(element[key], kind) for key, kind in types.items()}
    if isinstance(types, tuple):
        return rebuild(types, (_cast(*pair) for pair in zip(element, types, strict=True)))
    kind = types if isinstance(types, type) else getattr(types, "dtype", types)
    dtype = np.dtype(getattr(kind, "as_numpy_dtype", kind))  # TensorFlow's types have that
    if isinstance(element, np.ndarray | np.integer) and element.dtype != dtype:
        given = np.asarray(element)
        whole = given.dtype.kind in "iu" and dtype.kind in "iu"
        if whole and (at := first_changed(given, dtype)) is not None:  # NumPy would wrap it round
            raise ValueError(f"{given.item(at)} does not fit in {dtype}. Give a wider type.")
    return (as_array(element) if dtype.kind in "OSU" else np.asarray(element, dtype))[()]
