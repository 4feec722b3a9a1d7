"""torchdata's `state_dict` and `load_state_dict`, for what has iterators that know their place."""

import sys
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import FrameType
from typing import Any, Generic, TypeVar, cast

from feedline.reader import lightning, ranks

State = dict[str, Any]
IteratorT = TypeVar("IteratorT", bound="ResumableIterator")

# A resume that reads this many items again would take days, so a larger count is damage.
MOST_REREAD = 1 << 36


class ResumableIterator(Iterator[Any]):
    """One pass. Dropping it closes it."""

    finished = False  # it has raised StopIteration at the end of its data
    _record: "_Record | None" = None

    @abstractmethod
    def get_state(self) -> State:
        """The position after the last element that was returned."""

    @abstractmethod
    def set_state(self, state: State) -> None:
        """Go on from `state`. Later passes follow on from there too."""

    @abstractmethod
    def close(self) -> None:
        """End the pass here."""

    def __del__(self) -> None:
        self._keep_position()
        self.close()

    def _keep_position(self) -> None:
        if self._record is not None and not sys.is_finalizing():
            self._record.keep(self)


class _Record:
    """How far a pass has come. It outlives the iterator, and does not keep that running."""

    def __init__(self, iterator: ResumableIterator) -> None:
        self._iterator = weakref.ref(iterator)
        self._last: State | Exception = {}
        iterator._record = self

    def keep(self, iterator: ResumableIterator) -> None:
        try:
            self._last = {"state": iterator.get_state(), "finished": iterator.finished}
        except Exception as error:  # for whoever asks
            self._last = error.with_traceback(None)

    def read(self) -> State:
        if (iterator := self._iterator()) is not None:
            self.keep(iterator)
        if isinstance(self._last, Exception):
            raise self._last
        return dict(self._last)


class Passes:
    """The latest pass of a Resumable, and the next if that has been opened early."""

    def __init__(self) -> None:
        self.latest: _Record | None = None
        self.upcoming: ResumableIterator | None = None
        self.loaded = False  # `upcoming` comes from a state, and not from a look at the start

    def forget_unread(self) -> None:
        """The next pass is no longer the one that `state_dict` has looked at."""
        if self.upcoming is not None and not self.loaded:
            self.latest = self.upcoming = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Passes, ()


class Resumable(ABC, Generic[IteratorT]):
    _passes: Passes

    @abstractmethod
    def _open(self) -> IteratorT:
        """A new pass."""

    def __iter__(self) -> IteratorT:
        caller = sys._getframe(1)
        if lightning.is_caller(caller):
            return cast(IteratorT, self._open_for_lightning(caller))
        iterator = self._next_pass()
        self._passes.latest = _Record(iterator)
        return cast(IteratorT, iterator)

    def state_dict(self) -> State:
        """The position of the latest loop, even if that was left by `break` or has ended."""
        state = self._save()
        states = lightning.gather_if_saving(sys._getframe(1), state)
        return state if states is None else {"ranks": states}

    def load_state_dict(self, state_dict: State) -> None:
        """Make the next loop give the rest of that one, or if it had ended, the pass after it."""
        state = state_dict
        if isinstance(state, Mapping) and isinstance(state.get("ranks"), list) and state["ranks"]:
            rank, size, _ = ranks.current()
            state = state["ranks"][rank if size == len(state["ranks"]) else 0]
        if not (isinstance(state, Mapping) and type(state.get("finished")) is bool):
            raise ValueError(
                f"Expected what this {type(self).__name__}'s state_dict() returns, not "
                f"{state!r:.200}. An iterator's get_state() goes to an iterator's set_state()."
            )
        self._load(state)

    def _check_sharded(self) -> None:
        """Called where a trainer reads this, and its user may think that it is being sharded."""

    def _save(self) -> State:
        passes = self._passes
        if passes.latest is None:
            passes.upcoming, passes.loaded = self._open(), False
            passes.latest = _Record(passes.upcoming)
        return passes.latest.read()

    def _load(self, state: State) -> None:
        iterator = self._open()
        iterator.set_state(state.get("state", {}))
        iterator.finished = state["finished"]
        self._passes.latest = _Record(iterator)
        self._passes.upcoming = None if iterator.finished else iterator
        self._passes.loaded = True

    def _open_for_lightning(self, caller: FrameType) -> ResumableIterator:
        self._check_sharded()
        fetcher = lightning.calling_fetcher(caller)
        if fetcher is not None and (state := lightning.unloaded_state(caller, self)):
            with suppress(ValueError):  # between epochs, a loader is free to change
                self.load_state_dict(state)
        return _ForLightning(self, fetcher)

    def _next_pass(self) -> ResumableIterator:
        iterator, self._passes.upcoming = self._passes.upcoming, None
        return self._open() if iterator is None else iterator


class _ForLightning(ResumableIterator):
    """A pass that opens when it is first used, and whose position is that of the training step."""

    def __init__(self, source: Resumable[Any], fetcher: Any) -> None:
        self._source = source
        self._fetcher = None if fetcher is None else weakref.proxy(fetcher)
        self._iterator: ResumableIterator | None = None
        self._behind: State | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A data module's method, sent to a worker, takes the Trainer and its iterators along."""
        return iter, ((),)

    def __next__(self) -> Any:
        iterator = self._opened()
        if lightning.reads_ahead(self._fetcher):
            self._behind = iterator.get_state()
        try:
            batch = next(iterator)
        except StopIteration:
            self.finished = True
            raise
        self.finished = lightning.is_at_end(self._fetcher)
        return batch

    def get_state(self) -> State:
        return self._behind or self._opened().get_state()

    def set_state(self, state: State) -> None:
        self._opened().set_state(state)
        self._behind = None

    def close(self) -> None:
        if self._iterator is not None:
            self._iterator.close()

    def _opened(self) -> ResumableIterator:
        if self._iterator is None:
            self._iterator = self._source._next_pass()
            self._source._passes.latest = _Record(self)
        return self._iterator
