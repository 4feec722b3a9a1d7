"""What an index and a dataset have in common: both can be split, and walked in batches."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from feedline.reader.dataset.cursor import Cursor, Positions, Shuffle

B = TypeVar("B")


class ItemSet(ABC, Generic[B]):
    indices: NDArray[Any]  # the ids
    train: Self | None = None
    test: Self | None = None
    validation: Self | None = None
    _cursor: Cursor | None = None

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def size(self) -> int:
        return len(self)

    @property
    def is_split(self) -> bool:
        return any(part is not None for part in (self.train, self.test, self.validation))

    def gen_batch(
        self,
        batch_size: int,
        shuffle: Shuffle = False,
        n_iters: int | None = None,
        n_epochs: int | None = None,
        drop_last: bool = False,
    ) -> Iterator[B]:
        """Batches from the start, for `n_iters` steps, for `n_epochs`, or else without end.

        A batch runs on into the next epoch, unless `drop_last` skips each epoch's short tail.
        """
        cursor = Cursor(self.indices)
        cursor.check(batch_size, n_iters, n_epochs)

        def batches() -> Iterator[B]:
            options = batch_size, shuffle, n_iters, n_epochs, drop_last
            while (positions := cursor.step(*options)) is not None:
                yield self._batch_at(positions)

        return batches()

    def next_batch(
        self,
        batch_size: int,
        shuffle: Shuffle = False,
        n_iters: int | None = None,
        n_epochs: int | None = None,
        drop_last: bool = False,
    ) -> B:
        """The batch after the one that the last call gave. StopIteration once a limit is met."""
        self._cursor = self._cursor or Cursor(self.indices)
        self._cursor.check(batch_size, n_iters, n_epochs)
        positions = self._cursor.step(batch_size, shuffle, n_iters, n_epochs, drop_last)
        if positions is None:
            raise StopIteration("There are no more batches. Call reset('iter') to start again.")
        return self._batch_at(positions)

    def reset(self, what: str = "iter") -> None:
        """Make `next_batch` start from the beginning."""
        if what != "iter":
            raise ValueError(f"Only 'iter' can be reset, not {what!r}.")
        self._cursor = None

    def split(self, shares: float | Sequence[float] = 0.8, shuffle: Shuffle = False) -> None:
        """Set `train`, `test` and `validation`. The last share is whatever the others leave."""
        test, validation = _held_out(shares, len(self))
        order = Cursor(self.indices).shuffled(shuffle)
        parts = np.split(order, [validation, validation + test])
        for name, part in zip(("validation", "test", "train"), parts, strict=True):
            setattr(self, name, self._subset_at(part) if len(part) else None)

    @abstractmethod
    def _batch_at(self, positions: Positions) -> B: ...

    @abstractmethod
    def _subset_at(self, positions: Positions) -> Self: ...


def _held_out(shares: float | Sequence[float], count: int) -> tuple[int, int]:
    """The sizes of the test and validation parts."""
    given: list[float] = np.ravel(shares).tolist()
    if not 1 <= len(given) <= 3 or min(given) < 0 or math.fsum(given) > 1 + 1e-9:
        raise ValueError(f"shares must be 1 to 3 fractions that sum to 1 at most, not {shares}.")
    parts = given[:2]
    if (rest := 1 - sum(parts)) > 1e-9:
        parts.append(rest)
    test, validation, *_ = [max(round(share * count), 1) for share in parts[1:]] + [0, 0]
    if count < max(len(parts), test + validation):
        raise ValueError(f"{count} item(s) are too few to split into the shares {shares}.")
    return test, validation
