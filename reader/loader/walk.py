"""Cuts one pass over an iterable dataset into batches, wherever the loading is done."""

import copy
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from feedline.reader.engine.epoch import close_iterator
from feedline.reader.loader.fetch import not_the_end
from feedline.reader.resumable import Resumable, State


class Batching(NamedTuple):
    dataset: Any
    collate: Callable[[Any], Any]
    size: int | None
    drop_last: bool
    asks_state_dict: bool  # of the dataset and its iterator, as torchdata does


class Walk(Iterator[Any]):
    """The batches after `start`. One that fails has had its turn, and the walk goes on.

    A dataset that gave a `state` goes there, and any other is read again from its beginning.
    """

    def __init__(self, batching: Batching, start: int = 0, state: State | None = None) -> None:
        self._batching = batching
        self._dataset = batching.dataset
        self._state = state
        self._to_skip = start if state is None else 0
        self._samples: Any = None
        self._ended = False

    def __next__(self) -> Any:
        while self._to_skip:
            self._to_skip -= 1
            # Ranks may differ by one batch, and all may resume from the first's state.
            if not self._take() and self._to_skip:
                missing, self._to_skip = self._to_skip + 1, 0
                raise ValueError(
                    f"This DataLoader cannot resume: {type(self._dataset).__name__} ends "
                    f"{missing} batches before the state. It must give the same samples every time."
                )
        if not (samples := self._take()):
            raise StopIteration
        try:
            return self._batching.collate(samples if self._batching.size else samples[0])
        except StopIteration as error:
            raise not_the_end("collate_fn") from error

    def open(self) -> Any:
        """The dataset's iterator, at the `state` if there is one."""
        if self._samples is None:
            try:
                self._samples = self._open(self._dataset, self._state)
            except StopIteration as error:
                raise not_the_end("The dataset's __iter__") from error
        return self._samples

    def get_state(self) -> State | None:
        """The dataset's own position, if it has one."""
        dataset = self._dataset
        if self._samples is None or self._to_skip:
            return self._state
        if isinstance(dataset, Resumable):
            state: State = self._samples.get_state()
            return state
        if not self._batching.asks_state_dict:
            return None
        parts = {"dataset": dataset, "iterator": self._samples is not dataset and self._samples}
        found = {name: part.state_dict() for name, part in parts.items() if has_state_dict(part)}
        # A dataset that has ended may already describe its next pass.
        return copy.deepcopy(found) | {"ended": self._ended} if found else None

    def close(self) -> None:
        if self._samples is not self._dataset:  # its own iterator is not ours to close
            close_iterator(self._samples)

    def _open(self, dataset: Any, state: State | None) -> Any:
        if state is None:
            return iter(dataset)
        if isinstance(dataset, Resumable):
            resumed = iter(dataset)
            resumed.set_state(state)
            return resumed
        self._ended = state["ended"]
        if "dataset" in state and not self._ended:
            if type(dataset).__module__.startswith("datasets."):
                dataset = self._dataset = _twin(dataset)  # or every later pass would begin here too
            dataset.load_state_dict(copy.deepcopy(state["dataset"]))
        samples = iter(dataset)
        if "iterator" in state and not self._ended:
            samples.load_state_dict(copy.deepcopy(state["iterator"]))
        return samples

    def _take(self) -> list[Any]:
        source, size = self.open(), self._batching.size or 1
        if self._ended:  # an iterator need not stay exhausted
            return []
        samples = list(islice(source, size))
        self._ended = len(samples) < size
        return [] if self._ended and self._batching.drop_last else samples


def _twin(dataset: Any) -> Any:
    """A shallow copy of a Hugging Face dataset. `copy.copy` would share its attributes."""
    twin = object.__new__(type(dataset))
    vars(twin).update(vars(dataset))
    return twin


def has_state_dict(value: object) -> bool:
    return hasattr(value, "state_dict") and hasattr(value, "load_state_dict")
