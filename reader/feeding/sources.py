"""A reader's source, and one pass over it."""

import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import partial
from time import perf_counter
from types import GeneratorType
from typing import Any, NamedTuple

from feedline.reader.decorators import batched
from feedline.reader.engine.cancellation import relying_on
from feedline.reader.engine.epoch import close_iterator
from feedline.reader.engine.errors import EOFException
from feedline.reader.feeding.collate import Collator
from feedline.reader.feeding.slots import HostBatch, Slot, SlotWarning, State
from feedline.reader.feeding.timings import Timings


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
        self.timings = Timings()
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
        source, asked = self.source, perf_counter()
        collate = collator.from_arrays if source.yields_arrays else collator.from_samples
        resumable = self.first_state() is not None
        iterator: Any = self._iterator
        elements, self._iterator = iterator, None
        if source.batch_size is not None:
            elements = batched(iterator, source.batch_size, source.drop_last)
        timings = self.timings
        timings.source_stats = getattr(iterator, "stats", None) if resumable else None
        try:
            for number, element in enumerate(elements):
                arrived = perf_counter()
                batch = collate(element, number)
                timings.collation += perf_counter() - arrived
                timings.source += arrived - asked
                yield batch._replace(state=iterator.get_state()) if resumable else batch
                del batch  # its memory may be free for the next one
                asked = perf_counter()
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
        batches = stream(
            partial(_collate_in_worker, self.source, state, collator.slots, collator.name),
            collator.name,
        )
        with relying_on(batches.close, batches.stack):
            for batch, warned, self.timings.source, self.timings.collation in batches:
                for slot, messages in zip(collator.slots, warned, strict=True):
                    for topic, message in messages.items():
                        slot.warn_once(topic, message)
                yield batch


def _collate_in_worker(
    source: Source, state: State | None, slots: Sequence[Slot], name: str
) -> Iterator[tuple[HostBatch, list[dict[str, str]], float, float]]:
    """Each batch, with the warnings and timings so far."""
    warnings.simplefilter("ignore", SlotWarning)  # the parent gives them, once for all epochs
    current = Pass(source, state)
    timings = current.timings
    for batch in current.batches(Collator(slots, name)):
        yield batch, [slot.warned for slot in slots], timings.source, timings.collation
