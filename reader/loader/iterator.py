"""One epoch of a DataLoader, and its position.

A position is the randomness that the epoch began with and a count of the batches handed out, so
read-ahead never shows in it. Nothing is loaded before the first `next`, which lets `set_state`
skip consumed batches without reading them.
"""

import json
import sys
import zlib
from abc import abstractmethod
from time import perf_counter
from typing import Any

from feedline.reader.engine import forks
from feedline.reader.loader.seeding import OrderSources
from feedline.reader.loader.session import WorkerSession
from feedline.reader.loader.settings import Settings
from feedline.reader.resumable import MOST_REREAD, ResumableIterator, State
from feedline.reader.telemetry import timeline
from feedline.reader.telemetry.stats import Stats
from feedline.reader.telemetry.timings import Gauges, Timings

STATE_VERSION = 1

# These hold what datasets and samplers gave, which they check themselves and need not be JSON.
_FOREIGN = "datasets", "samplers"


class LoaderIterator(ResumableIterator):
    _session: WorkerSession | None = None
    _inherited = False

    def __init__(self, settings: Settings, sources: OrderSources) -> None:
        self.settings, self._sources = settings, sources
        self._description = settings.describe()
        self._randomness = sources.save()
        self._seed = sources.draw_seed()
        self._title = f"DataLoader {type(settings.dataset).__name__}"
        self._timings = settings.kept.timings = _new_timings(settings.workers)
        self._closed = False

    def __next__(self) -> Any:
        if self._inherited:
            raise forks.inherited_error(f"This iterator of a {self._title}")
        if self._closed:
            raise StopIteration
        timings, began = self._timings, perf_counter()
        if timings.began is None:
            timings.began = began
            forks.watch(self)
        try:
            batch = self._next_batch()
            if self.settings.deliver:
                batch = self.settings.deliver(batch)
        except StopIteration:
            self.finished = True
            self.close()
            raise
        finally:
            ended = timings.ended = perf_counter()
            timings.waiting.seconds += ended - began
            if watching := timeline.active:
                watching.follow((self._title, self._description), self._title, timings.stats)
                watching.add("input", self._title, began, ended)
        timings.elements += 1
        return batch

    def __len__(self) -> int:
        return self.settings.count_batches()

    def get_state(self) -> State:
        """The position after the last batch handed out, as plain JSON data."""
        return self._state()

    def set_state(self, state: State) -> None:
        """Continue from `state`. The loader's later epochs follow on from it too."""
        self._check(state)
        before = self._state()
        self.close()
        try:
            self._restore(state)
        except Exception as error:
            self._restore(before)
            reason = f"it has no {error}." if isinstance(error, KeyError) else error
            raise ValueError(f"This DataLoader cannot resume from the state: {reason}") from error

    def stats(self) -> Stats:
        """Where the time of this epoch has gone so far."""
        return self._timings.stats()

    def close(self) -> None:
        """Stop loading ahead and give the workers back. Dropping the iterator does this too."""
        self._closed = True
        session, self._session = self._session, None
        if session is not None and not sys.is_finalizing():
            session.end()

    def _state(self) -> State:
        state = {
            "version": STATE_VERSION,
            "loader": self._description,
            **self._randomness,
            "randomness": self._randomness["randomness"].copy(),
            "seed": self._seed,
            **self._position(),
        }
        return state | {"digest": _digest(state)}

    def _check(self, state: Any) -> None:
        known = isinstance(state, dict) and type(state.get("loader")) is str
        if not (known and type(state.get("version")) is int and state["version"] == STATE_VERSION):
            raise ValueError(f"This is not a DataLoader state of version {STATE_VERSION}.")
        if state["loader"] != self._description:
            raise ValueError(
                f"This state is of a DataLoader with {state['loader']}, but this one has "
                f"{self._description}. Build the loader as it was, or start the epoch afresh."
            )
        if "digest" in state and str(state["digest"]) != _digest(state):  # 0.1.0 wrote none
            raise ValueError(
                "This DataLoader state was changed or damaged after get_state() returned it. "
                "Resume from another checkpoint, or start the epoch afresh."
            )

    def _restore(self, state: State) -> None:
        self._randomness = self._sources.restore(state)
        self._seed = self._sources.draw_seed()
        if self._seed != state["seed"]:
            raise ValueError("it was saved with another kind of generator.")
        self._seek(state)
        self._closed = self._inherited = self.finished = False

    def _after_fork(self) -> None:
        self._inherited = not self._closed
        forks.leave_to_parent(self)

    @abstractmethod
    def _next_batch(self) -> Any: ...

    @abstractmethod
    def _position(self) -> State: ...

    @abstractmethod
    def _seek(self, state: State) -> None: ...


def counts(values: Any) -> list[int]:
    if not isinstance(values, list | tuple):
        raise ValueError(f"{values!r:.80} is not a list of counts.")
    for value in values:
        if type(value) is not int or not 0 <= value <= MOST_REREAD:
            raise ValueError(f"{value!r:.80} is not a count of batches.")
    return list(values)


def _digest(state: State) -> str:
    """A wrong count could not be told from a right one, or only by reading an endless stream."""
    own = {key: key in _FOREIGN or value for key, value in state.items() if key != "digest"}
    try:
        return f"{zlib.crc32(json.dumps(own, sort_keys=True).encode()):08x}"
    except (TypeError, ValueError, RecursionError):
        return ""


def _new_timings(workers: int) -> Timings:
    if workers:
        loading = Gauges("the workers", f"try more than num_workers={workers}")
    else:
        loading = Gauges("the dataset and collate_fn", "try num_workers")
    return Timings([loading], waiting=loading)
