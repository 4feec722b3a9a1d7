"""A reader's source, and the passes over it."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from time import perf_counter
from types import GeneratorType
from typing import Any, NamedTuple

from feedline.reader.decorators import batched
from feedline.reader.engine.epoch import close_iterator
from feedline.reader.engine.errors import EOFException
from feedline.reader.feeding.collate import Collator
from feedline.reader.feeding.slots import HostBatch, State
from feedline.reader.telemetry import timeline
from feedline.reader.telemetry.timings import Gauges, Timings

_ON_THREAD = "try use_multiprocess=True if it is pure Python, else paddle.reader.xmap_readers"
_IN_WORKER = "try several processes: Pipeline.map(backend='process') or DataLoader(num_workers=...)"
_COLLATION = "try yielding NumPy arrays of the declared dtypes"


class Source(NamedTuple):
    open: Callable[[], Iterable[Any]]
    yields_arrays: bool = False
    batch_size: int | None = None  # set if it yields single samples
    drop_last: bool = False
    is_recipe: bool = False  # an iterable such as a Pipeline, which counts its own epochs


def new_timings(in_worker: bool = False) -> Timings:
    source = Gauges("the source", _IN_WORKER if in_worker else _ON_THREAD)
    return Timings([source, Gauges("collation", _COLLATION)], waiting=Gauges())


class Pass:
    """One pass over a source. Whoever first needs its iterator opens it."""

    def __init__(self, source: Source, state: State | None = None) -> None:
        self.source = source
        self.timings = new_timings()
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
        resumable = self.first_state() is not None
        collate = collator.from_arrays if source.yields_arrays else collator.from_samples
        if resumable and not source.yields_arrays and source.batch_size is None:
            collate = collator.from_either
        iterator: Any = self._iterator
        elements, self._iterator = iterator, None
        if source.batch_size is not None:
            elements = batched(iterator, source.batch_size, source.drop_last)
        reading, collating = self.timings.stages
        self.timings.source_stats = getattr(iterator, "stats", None) if resumable else None
        try:
            for number, element in enumerate(elements):
                arrived = perf_counter()
                batch = collate(element, number)
                collated = perf_counter()
                collating.seconds += collated - arrived
                reading.seconds += arrived - asked
                if watching := timeline.active:
                    watching.add("input", "source", asked, arrived)
                    watching.add("input", "collate", arrived, collated)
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

    def hand_over(self) -> State | None:
        """The state from which a copy of the source, in another process, makes this pass."""
        # A recipe counts its epochs, so the pass must begin on the original too.
        state = self.first_state() if self.source.is_recipe or self._opened else None
        iterator, self._iterator = self._iterator, None
        close_iterator(iterator)
        return state


class SourcePasses:
    """A reader's source, its latest pass, and the next if that has been opened early."""

    def __init__(self, label: str) -> None:
        self.source: Source | None = None
        self.latest: Pass | None = None  # kept after a reset, unless it was finished
        self._next: Pass | None = None
        self._label = label

    def set_source(self, source: Source) -> None:
        self.source, self._next = source, None

    def check_has_source(self) -> Source:
        if self.source is None:
            raise RuntimeError(
                f"{self._label} has no source. First call one of its decorate_* or set_* methods, "
                "such as decorate_paddle_reader() or set_sample_list_generator()."
            )
        return self.source

    def begin(self) -> Pass:
        self.latest, self._next = self._next or Pass(self.check_has_source()), None
        return self.latest

    def first_state(self) -> State:
        """The start of the latest pass, or if there is none, of the next."""
        if self.latest is not None:
            return self._first_state(self.latest)
        self._next = self._next or Pass(self.check_has_source())
        return self._first_state(self._next)

    def resume(self, state: State) -> None:
        """Make the next pass go on from `state`."""
        if not isinstance(state, Mapping):
            raise ValueError(f"{self._label} takes what get_state() returns, not {state!r:.200}.")
        resumed = Pass(self.check_has_source(), state)
        self._first_state(resumed)
        self.latest, self._next = None, resumed

    def _first_state(self, of: Pass) -> State:
        if (state := of.first_state()) is None:
            raise TypeError(
                f"The source of {self._label} does not know its position. Give the reader a "
                "feedline.Pipeline or DataLoader itself, with no paddle.reader decorator around it."
            )
        return state
