"""window and group_by_window: elements gathered into small pipelines of their own."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from feedline.reader.nest import rebuild
from feedline.reader.pipeline import positions
from feedline.reader.pipeline.arguments import integer
from feedline.reader.pipeline.elements import annotated, copy_arrays
from feedline.reader.pipeline.run import Failed, Items, Position, Run
from feedline.reader.pipeline.sizes import Size, groups_in
from feedline.reader.pipeline.stacking import by_component
from feedline.reader.pipeline.stage import Stage
from feedline.reader.pipeline.stages.backlog import Backlog, Tag
from feedline.reader.pipeline.stages.batching import combined
from feedline.reader.pipeline.stages.grouping import Combine, Grouping
from feedline.reader.pipeline.stages.mapping import UserFunction

AsPipeline = Callable[[Sequence[Any]], Any]


class Listed(Stage):
    """The elements of a window. Its position is a count."""

    size: int

    def __init__(self, members: Sequence[Any]) -> None:
        super().__init__(f"window({len(members)})", size=len(members))
        self._members = members

    def read(self, run: Run, start: Position) -> Items:
        for number in range(start or 0, self.size):  # copied, since windows may overlap
            yield copy_arrays(self._members[number]), number + 1

    def check(self, position: Position) -> None:
        positions.number(position, most=self.size)


class Window(Stage):
    """Its position is a Backlog's, and how many inputs are still to come before the next window."""

    follows_data = True

    def __init__(
        self, parent: Stage, size: int, shift: int, stride: int, whole_only: bool, wrap: AsPipeline
    ) -> None:
        self._span = (size - 1) * stride + 1
        starts: Size = parent.size
        if whole_only and isinstance(starts, int):
            starts = max(starts - self._span + 1, 0)
        label = f"window({size}, {shift}, {stride}{', whole' * whole_only})"
        super().__init__(label, parent, size=groups_in(starts, shift, whole_only=False))
        self._shift, self._stride, self._whole_only, self._wrap = shift, stride, whole_only, wrap

    def read(self, run: Run, start: Position) -> Items:
        held, gap = start or (None, 0)
        backlog = Backlog(self.parent, run, held)
        buffer: deque[tuple[Tag, Any]] = deque()

        def flush() -> tuple[Any, Position]:
            nonlocal gap
            members = [element for _, element in islice(buffer, 0, None, self._stride)]
            gap = max(self._shift - len(buffer), 0)
            backlog.release([buffer.popleft()[0] for _ in range(self._shift - gap)])
            return combined(self._windows, members, run, self.title), (backlog.position(), gap)

        for tag, element in backlog:
            if type(element) is Failed:
                yield element, (backlog.position(), gap)
            elif gap:
                backlog.release([tag])
                gap -= 1
            else:
                buffer.append((tag, element))
                if len(buffer) == self._span:
                    yield flush()
        while buffer and not self._whole_only:
            yield flush()

    def _windows(self, members: Sequence[Any]) -> Any:
        """As in tf.data, each component has a window of its own."""
        if isinstance(members[0], tuple | Mapping):
            return rebuild(members[0], map(self._windows, by_component(members).values()))
        return self._wrap(list(members))

    def check(self, position: Position) -> None:
        held, gap = positions.fields(position, 2)
        Backlog.check(self.parent, held)
        positions.number(gap, most=0 if held[1] else self._shift)


class KeyedWindows(Grouping):
    """Gives (key, window) pairs."""

    def __init__(
        self, parent: Stage, key: UserFunction, size: int | Callable[[Any], int], wrap: AsPipeline
    ) -> None:
        super().__init__(f"group_by_window({'by key' if callable(size) else size})", parent)
        self.title, self._key, self._size, self._wrap = key.title, key, size, wrap

    def key(self, element: Any) -> Any:
        key = self._key.attempt(element)
        key = key[()] if isinstance(key, np.ndarray) else key
        if isinstance(key, Failed | int | str | bytes | tuple | np.integer | np.bool_):
            return key
        error = TypeError(f"A key must be a whole number, a string or a tuple, not {key!r:.80}.")
        return Failed(annotated(error, self.title, element))

    def group_size(self, key: Any) -> int:
        size = self._size(key) if callable(self._size) else self._size
        return integer(size, f"The window size for the key {key!r}", minimum=1)

    def combiner(self) -> Combine:
        return lambda key, members: (key, self._wrap(list(members)))
