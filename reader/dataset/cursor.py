"""A walk through the positions of an index, epoch after epoch."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.reader.loader.samplers import check_batch_size

Positions = NDArray[np.intp]
Shuffle = bool | int | np.random.RandomState | np.random.Generator | Callable[[Any], Any] | None


class Cursor:
    """The options come with each step, because `next_batch` may change them from call to call."""

    def __init__(self, ids: NDArray[Any]) -> None:
        self._ids = ids
        self._order: Positions | None = None
        self._start = 0
        self._epochs = 0  # completed
        self._steps = 0
        self._over = False  # the last batch of the last epoch is out, whatever is asked next
        self._seeded: dict[int, np.random.RandomState] = {}

    def check(self, size: int, n_iters: int | None, n_epochs: int | None) -> None:
        if n_iters is not None and n_epochs is not None:
            raise ValueError("Give n_iters or n_epochs, not both.")
        if check_batch_size(size) > len(self._ids):
            raise ValueError(f"batch_size is {size}, but there are only {len(self._ids)} items.")

    def step(
        self,
        size: int,
        shuffle: Shuffle,
        n_iters: int | None,
        n_epochs: int | None,
        drop_last: bool,
    ) -> Positions | None:
        """The next batch's positions, or None once a limit is reached."""
        if self._over or _reached(self._steps, n_iters) or _reached(self._epochs, n_epochs):
            return None
        if self._order is None:
            self._order = self.shuffled(shuffle)
        positions = self._order[self._start : self._start + size]
        self._start += size
        if self._start >= len(self._order):
            self._order, self._start = self.shuffled(shuffle), 0
            self._epochs += 1
            if drop_last and len(positions) < size:
                return self.step(size, shuffle, n_iters, n_epochs, drop_last)
            self._over = _reached(self._epochs, n_epochs)
            if not self._over:
                self._start = size - len(positions)
                positions = np.concatenate([positions, self._order[: self._start]])
        self._steps += 1
        return positions

    def shuffled(self, shuffle: Shuffle) -> Positions:
        """The next epoch's order: a permutation of the last one."""
        order = np.arange(len(self._ids)) if self._order is None else self._order
        if shuffle is None or isinstance(shuffle, bool | np.bool_):
            return np.random.permutation(order) if shuffle else order
        if isinstance(shuffle, int | np.integer):
            if shuffle not in self._seeded:
                self._seeded[shuffle] = np.random.RandomState(shuffle)
            return self._seeded[shuffle].permutation(order)
        if isinstance(shuffle, np.random.RandomState | np.random.Generator):
            return shuffle.permutation(order)
        if not callable(shuffle):
            raise ValueError(
                "shuffle must be a bool, a seed, a NumPy RandomState or Generator, or a function "
                f"from the ids to their positions in order, not {shuffle!r}."
            )
        order = np.asarray(shuffle(self._ids.copy()))
        if order.shape != self._ids.shape or order.dtype.kind not in "iu":
            raise ValueError(f"The shuffle function must return {len(self._ids)} positions.")
        return order


def _reached(count: int, limit: int | None) -> bool:
    return limit is not None and count >= limit
