"""Reads several slot files at a time, in an order that does not depend on their speed."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import NamedTuple, TypeVar

from feedline.reader.engine.cancellation import relying_on
from feedline.reader.engine.epoch import Epoch
from feedline.reader.engine.errors import EOFException
from feedline.reader.feeding.slots import HostBatch
from feedline.reader.slotfiles.parse import Layout, read_file
from feedline.reader.slotfiles.pipe import Command
from feedline.reader.slotfiles.samples import Samples, batches

T = TypeVar("T")

_BATCHES_AHEAD = 32  # for each thread


class SlotFiles(NamedTuple):
    """Of n threads, thread i reads files i, i + n and so on."""

    paths: Sequence[str]
    command: Command | None
    layout: Layout
    threads: int

    def stream(self, batch_size: int, drop_last: bool) -> Generator[HostBatch, None, None]:
        """A batch from each thread in turn. As in Fluid, each thread's last may be short."""

        def batches_of(paths: Sequence[str]) -> Generator[HostBatch, None, None]:
            with closing(self._read(paths)) as parts:
                yield from batches(parts, self.layout.slots, batch_size, drop_last)

        return self._in_turn(batches_of, _BATCHES_AHEAD)

    def load(self) -> list[Samples]:
        """All the samples, in the order of the files."""

        def whole_files(paths: Sequence[str]) -> Iterable[list[Samples]]:
            return (list(self._read([path])) for path in paths)

        files = self._in_turn(whole_files, len(self.paths))
        return [part for parts in files for part in parts]

    def _read(self, paths: Sequence[str]) -> Generator[Samples, None, None]:
        for path in paths:
            yield from read_file(path, self.command, self.layout)

    def _in_turn(
        self, read: Callable[[Sequence[str]], Iterable[T]], capacity: int
    ) -> Generator[T, None, None]:
        threads = min(self.threads, len(self.paths))
        with ExitStack() as cleanup:
            epochs: deque[Epoch[T]] = deque()
            for index in range(threads):
                epoch = Epoch(partial(read, self.paths[index::threads]), capacity, "dataset")
                cleanup.enter_context(relying_on(epoch.cancel, epoch.stack))
                epochs.append(epoch)
            while epochs:
                try:
                    item = epochs[0].take()
                except EOFException:
                    epochs.popleft()
                else:
                    epochs.rotate(-1)
                    yield item
