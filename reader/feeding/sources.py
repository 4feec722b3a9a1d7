"""A reader's source, and one pass over it."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import islice
from types import GeneratorType
from typing import Any, NamedTuple

from feedline.reader.engine.epoch import close_iterator
from feedline.reader.engine.errors import EOFException
from feedline.reader.feeding.collate import Collator
from feedline.reader.feeding.slots import HostBatch, State

Creator = Callable[[], Iterable[Any]] | Iterable[Any]


def as_function(creator: Creator, name: str) -> Callable[[], Iterable[Any]]:
    """Fluid wants a generator function. Anything that can be iterated afresh will do too."""
    if callable(creator):
        return creator
    if isinstance(creator, Iterator):
        raise TypeError(
            f"{name} was given a {type(creator).__name__}, which is used up after one epoch. "
            "Pass the function that makes it: `reader`, not `reader()`."
        )
    if not isinstance(creator, Iterable):
        raise TypeError(
            f"{name} takes a generator function or an iterable, not {type(creator).__name__}."
        )
    return creator.__iter__


def batched(samples: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    samples = iter(samples)
    while len(batch := list(islice(samples, size))) == size:
        yield batch
    if batch and not drop_last:
        yield batch


class Source(NamedTuple):
    open: Callable[[], Iterable[Any]]
    yields_arrays: bool = False
    batch_size: int | None = None  # set if it yields single samples
    drop_last: bool = False
    is_recipe: bool = False  # an iterable such as a Pipeline, which counts its own epochs


class Pass:
    """One pass over a source. Whoever first needs its iterator opens it."""

    def __init__(self, source: Source, state: State | None = None) -> None:
        self.source = source
        self._state = state
        self._iterator: Iterator[Any] | None = None
        self._opened = False
        self._lock = threading.Lock()

    def first_state(self) -> State | None:
        """The position before the first batch, or None if the source cannot tell."""
        with self._lock:
            if not self._opened:
                iterator: Any = iter(self.source.open())
                if hasattr(iterator, "get_state"):
                    if self._state is not None:
                        iterator.set_state(self._state)
                    self._state = iterator.get_state()
                else:
                    self._state = None
                self._iterator, self._opened = iterator, True
        return self._state

    def batches(self, collator: Collator) -> Generator[HostBatch, None, None]:
        source = self.source
        collate = collator.from_arrays if source.yields_arrays else collator.from_samples
        resumable = self.first_state() is not None
        iterator: Any = self._iterator
        elements, self._iterator = iterator, None
        if source.batch_size is not None:
            elements = batched(iterator, source.batch_size, source.drop_last)
        try:
            for number, element in enumerate(elements):
                if resumable:
                    yield collate(element, number)._replace(state=iterator.get_state())
                else:
                    yield collate(element, number)
        except EOFException as error:
            raise RuntimeError(f"The source of {collator.name} raised EOFException.") from error
        except GeneratorExit:
            # Dropping a generator closes it, unless the script has kept it to go on with.
            if isinstance(iterator, GeneratorType):
                iterator = None
            raise
        finally:
            close_iterator(iterator)

    def batches_from_worker(self, collator: Collator) -> Generator[HostBatch, None, None]:
        """The same, with the source and collation running in another process."""
        from feedline.reader.workers import stream

        # The worker gets a copy of a recipe, so the epoch must be counted on the original.
        state = self.first_state() if self.source.is_recipe or self._opened else None
        close_iterator(self._iterator)
        source, slots, name = self.source, collator.slots, collator.name
        yield from stream(lambda: Pass(source, state).batches(Collator(slots, name)), name)
