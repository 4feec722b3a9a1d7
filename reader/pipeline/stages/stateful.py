"""scan and transform: stages that carry the user's own state from one element to the next."""

import copy
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from feedline.reader.pipeline import positions, snapshots
from feedline.reader.pipeline.arguments import function_name
from feedline.reader.pipeline.elements import annotated, copy_arrays, describe
from feedline.reader.pipeline.run import Failed, Items, Position, Run
from feedline.reader.pipeline.snapshots import Snapshot, is_stateful
from feedline.reader.pipeline.stage import Stage
from feedline.reader.pipeline.stages.mapping import traced


class Scan(Stage):
    """Its position is the input's, and the state after that."""

    follows_data = True

    def __init__(self, parent: Stage, initial: Any, function: Callable[[Any, Any], Any]) -> None:
        super().__init__("scan", parent, size=parent.size)
        self.title = f"scan({function_name(function, 'scan')})"
        self._initial, self._function = copy.deepcopy(initial), function

    def read(self, run: Run, start: Position) -> Items:
        before, saved = start or (None, None)
        state = copy.deepcopy(self._initial) if saved is None else snapshots.restore(saved)
        for element, after in run.in_order().open(self.parent, before):
            if type(element) is not Failed:
                try:
                    state, element = self._step(state, element)
                except Exception as error:
                    element = Failed(annotated(error, self.title, element))
            if type(element) is Failed:
                element = traced(element, self.parent, run, after)
            yield element, (after, Snapshot(lambda: state, self.title))  # noqa: B023

    def _step(self, state: Any, element: Any) -> tuple[Any, Any]:
        pair = self._function(state, element)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"{self.title} must return (state, output), not {describe(pair)}.")
        return pair[0], copy_arrays(pair[1])  # the output may be the state, changed in place

    def check(self, position: Position) -> None:
        before, saved = positions.fields(position, 2)
        self.parent.check(before)
        snapshots.check(saved)

    def identify(self, run: Run, position: Position) -> str | None:
        return self.parent.identify(run, position[0])


class Transform(Stage):
    """Its position is the input's, the iterator's state there, and a count of outputs since.

    An iterator with no state never moves the first two on, so it resumes from the start.
    """

    follows_data = varies_length = True
    remedy = "try moving its work into a parallel map()"

    def __init__(self, parent: Stage, function: Callable[[Iterator[Any]], Iterable[Any]]) -> None:
        super().__init__("transform", parent)
        self.title, self._function = f"transform({function_name(function, 'transform')})", function

    def read(self, run: Run, start: Position) -> Items:
        before, saved, unwanted = start or (None, None, 0)
        inputs = _Inputs(run.in_order().open(self.parent, before), before)
        outputs: Any = iter(self._function(inputs))
        stateful, count = is_stateful(outputs), 0
        if saved is not None:
            positions.expect(stateful, f"no state for {self.title}", saved)
            outputs.set_state(snapshots.restore(saved))
        for element in self._with_failures(outputs, inputs):
            count += 1
            if count <= unwanted:
                continue
            if stateful and type(element) is not Failed:
                before, saved = inputs.after, Snapshot(outputs.get_state, self.title)
                count = unwanted = 0
            yield copy_arrays(element), (before, saved, count)
        positions.expect(count >= unwanted, f"at most {count} outputs of {self.title}", unwanted)

    def _with_failures(self, outputs: Iterator[Any], inputs: "_Inputs") -> Iterator[Any]:
        """Bad input goes round the user's iterator, and comes out ahead of its next output."""
        failures = inputs.failures
        for element in outputs:
            while failures:
                yield failures.popleft()
            yield element
        yield from failures

    def check(self, position: Position) -> None:
        before, saved, count = positions.fields(position, 3)
        positions.number(count)
        if saved is None:
            positions.expect(before is None, "no position without a state", before)
        else:
            snapshots.check(saved)
            self.parent.validate(before)


class _Inputs(Iterator[Any]):
    def __init__(self, items: Items, before: Position) -> None:
        self._items, self.after = items, before
        self.failures: deque[Failed] = deque()

    def __next__(self) -> Any:
        while True:
            element, self.after = next(self._items)
            if type(element) is not Failed:
                return element
            self.failures.append(element)
