"""An index, a batch class and, optionally, data in memory."""

import copy
from collections.abc import Sequence
from typing import Any, Self

from feedline.reader.dataset.base import ItemSet
from feedline.reader.dataset.batch import Batch
from feedline.reader.dataset.cursor import Positions, Shuffle
from feedline.reader.dataset.index import DatasetIndex


class Dataset(ItemSet[Batch]):
    """Makes batches of `batch_class`, each with its rows of `preloaded` if that is given."""

    def __init__(self, index: Any, batch_class: type[Batch] = Batch, preloaded: Any = None) -> None:
        if not (isinstance(batch_class, type) and issubclass(batch_class, Batch)):
            raise TypeError(f"batch_class must be Batch or a subclass of it, not {batch_class!r}.")
        self.index = index if isinstance(index, DatasetIndex) else DatasetIndex(index)
        self.indices = self.index.indices
        self.batch_class = batch_class
        self.preloaded = preloaded

    def create_batch(self, index: Any, pos: bool = False) -> Batch:
        """The batch of these ids, or with `pos` of the items at these positions."""
        return self._batch_at(index if pos else self._positions_of(index))

    def create_subset(self, index: Any) -> Self:
        """A dataset like this one with only these ids."""
        return self._subset_at(self._positions_of(index))

    def split(self, shares: float | Sequence[float] = 0.8, shuffle: Shuffle = False) -> None:
        """Set `train`, `test` and `validation`, here and on the index."""
        super().split(shares, shuffle)
        parts = [None if p is None else p.index for p in (self.train, self.test, self.validation)]
        self.index.train, self.index.test, self.index.validation = parts

    def _positions_of(self, index: Any) -> Positions:
        positions: Positions = self.index.get_pos(DatasetIndex(index).indices)
        return positions

    def _batch_at(self, positions: Positions) -> Batch:
        return self.batch_class(self.index._subset_at(positions), preloaded=self.preloaded)

    def _subset_at(self, positions: Positions) -> Self:
        subset = copy.copy(self)
        subset.index = self.index._subset_at(positions)
        subset.indices = subset.index.indices
        subset.train = subset.test = subset.validation = subset._cursor = None
        return subset
