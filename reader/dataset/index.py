"""The ids of a dataset's items."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from feedline.reader.dataset.base import ItemSet
from feedline.reader.dataset.cursor import Positions


class DatasetIndex(ItemSet["DatasetIndex"]):
    """Item ids, from a count (0, 1, 2, ...), a sequence, or a function that returns either."""

    _sorter: Positions | None = None

    def __init__(self, index: Any) -> None:
        ids = index() if callable(index) else index
        if isinstance(ids, int | np.integer):
            ids = np.arange(ids)
        self.indices = np.atleast_1d(np.array(ids.indices if isinstance(ids, ItemSet) else ids))
        if self.indices.ndim > 1:
            raise TypeError(f"An index has one dimension, but got the shape {self.indices.shape}.")
        if not len(self.indices):
            raise ValueError("An index cannot be empty.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.indices})"

    @property
    def index(self) -> NDArray[Any]:
        return self.indices

    def get_pos(self, index: Any) -> Any:
        """The position of an id. Several ids give an array, and a slice of ids a slice."""
        if isinstance(index, slice):
            start, stop = (None if k is None else self._find(k) for k in (index.start, index.stop))
            return slice(start, stop, index.step)
        if isinstance(index, str | bytes) or not isinstance(index, Iterable):
            return self._find(index)
        return np.array([self._find(key) for key in index], np.intp)

    def create_subset(self, index: Any) -> Self:
        """An index of the same kind with only these ids."""
        return self._subset_at(self.get_pos(DatasetIndex(index).indices))

    def _find(self, key: Any) -> int:
        # A search, since a dict of millions of ids would be rebuilt in every worker process.
        sorter = self._sorted_positions()
        try:
            needle = np.asarray(key, self.indices.dtype)  # or NumPy would convert all the ids
            at = int(sorter[self.indices.searchsorted(needle, "right", sorter) - 1])
            if self.indices[at] == key:
                return at
        except (TypeError, ValueError, OverflowError):  # not the kind of thing that an id is
            pass
        raise KeyError(f"{key!r} is not an id in this index")

    def _sorted_positions(self) -> Positions:
        if self._sorter is None:
            self._sorter = np.argsort(self.indices, kind="stable")
        return self._sorter

    def _subset_at(self, positions: Positions) -> Self:
        subset = object.__new__(type(self))  # a subclass's constructor may take anything
        vars(subset).update((k, v) for k, v in vars(self).items() if k not in _NOT_INHERITED)
        subset.indices = self.indices[positions]
        return subset

    def _batch_at(self, positions: Positions) -> "DatasetIndex":
        return self._subset_at(positions)


_NOT_INHERITED = frozenset({"train", "test", "validation", "_cursor", "_sorter"})
