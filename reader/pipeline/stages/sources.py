"""Sources that can only be read in order."""

import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from feedline.reader.formats.tfrecord import read_records
from feedline.reader.nest import rebuild
from feedline.reader.pipeline.arguments import function_name
from feedline.reader.pipeline.elements import as_array, copy_arrays
from feedline.reader.pipeline.run import Failed, Items, Position, Run
from feedline.reader.pipeline.stage import Stage
from feedline.reader.queues import FIFOQueue

Source = Callable[..., Iterable[Any]] | Iterable[Any]


class Generated(Stage):
    """Its position is a count, so resuming runs the generator again up to there."""

    remedy = "try moving its work into a parallel map()"

    def __init__(self, generator: Source, args: Any, types: Any) -> None:
        if isinstance(generator, Iterator):
            raise TypeError(
                "from_generator() needs a new generator for every pass. "
                "Pass the function that makes it: `numbers`, not `numbers()`."
            )
        self._is_queue = isinstance(generator, FIFOQueue)
        if isinstance(generator, Iterable) and not callable(generator):
            generator, name = generator.__iter__, type(generator).__name__
        else:
            name = function_name(generator, "from_generator")
        super().__init__("from_generator")
        self.title = f"from_generator({name})"
        self._generator, self._types = generator, types
        self._args = () if args is None else tuple(args)

    def read(self, run: Run, start: Position) -> Items:
        if start is not None and self._is_queue:
            raise ValueError(
                f"{self.title} cannot go on from item {start}, because a queue cannot be read "
                "again. Start a new pass. To retry after a timeout, call dequeue(timeout=) instead."
            )
        items = self._replay(run, start or 0)
        return items if self._types is None else self._typed(run, items)

    def _replay(self, run: Run, start: int) -> Items:
        count = 0
        try:
            for element in self._generator(*self._args):
                if count >= start:  # copied, as it may fill the same array for its next item
                    yield copy_arrays(element), count + 1
                count += 1
        except Exception as error:
            failed, count = self._fail(run, error, count), count + 1
            if count > start:
                yield failed, count
        if count < start:
            raise ValueError(
                f"This state was saved after {start} items of {self.title}, which now has only "
                f"{count}. To be resumed, a generator must give the same items every time."
            )

    def _typed(self, run: Run, items: Items) -> Items:
        for element, count in items:
            try:
                typed = element if type(element) is Failed else _cast(element, self._types)
            except Exception as error:
                typed = self._fail(run, error, count - 1)
            yield typed, count

    def _fail(self, run: Run, error: Exception, number: int) -> Failed:
        error.add_note(f"In {self.title}, at item {number}.")
        return run.fail(error)

    def identify(self, run: Run, position: Position) -> str:
        return f"item {position - 1} of {self.title}"


def _cast(element: Any, types: Any) -> Any:
    if isinstance(types, Mapping):
        return {key: _cast(element[key], kind) for key, kind in types.items()}
    if isinstance(types, tuple):
        return rebuild(types, (_cast(*pair) for pair in zip(element, types, strict=True)))
    kind = types if isinstance(types, type) else getattr(types, "dtype", types)
    dtype = np.dtype(getattr(kind, "as_numpy_dtype", kind))  # TensorFlow's types have that
    return (as_array(element) if dtype.kind in "OSU" else np.asarray(element, dtype))[()]


class Records(Stage):
    """TFRecord files, one after another. Its position is a file's number and an offset in it."""

    def __init__(self, paths: list[str], compression: str) -> None:
        sizes = [os.stat(path).st_size for path in paths]
        super().__init__(f"from_tfrecord({len(paths)}, {zlib.crc32(repr(sizes).encode()):08x})")
        self.title = "from_tfrecord"
        self._paths, self._compression = paths, compression

    def read(self, run: Run, start: Position) -> Items:
        first, offset = start or (0, 0)
        for number in range(first, len(self._paths)):
            for record, end in read_records(self._paths[number], self._compression, offset):
                if isinstance(record, bytes):
                    yield record, (number, end)
                else:
                    yield run.fail(record), (number, end) if end > offset else (number + 1, 0)
                offset = end
            offset = 0

    def identify(self, run: Run, position: Position) -> str | None:
        number, end = position
        return f"the record that ends at byte {end} of {self._paths[number]}" if end else None
