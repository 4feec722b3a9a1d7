"""A batch of items, and their data."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from feedline.reader.dataset.index import DatasetIndex
from feedline.reader.exact import check_integers_kept


class Batch:
    """Some ids, and a copy of the rows that they name.

    A subclass lists its `components`, which become attributes of the batch and of each item. With
    none, the rows are in `data`.
    """

    components: Any = None

    def __init__(self, index: Any, preloaded: Any = None) -> None:
        self.index = index if isinstance(index, DatasetIndex) else DatasetIndex(index)
        self._data: Any = None
        self._names = _names(self.components)
        for name in self._names:
            setattr(self, name, None)
        if preloaded is not None:
            self.load(src=preloaded)

    @property
    def indices(self) -> NDArray[Any]:
        return self.index.indices

    @property
    def size(self) -> int:
        return len(self.index)

    @property
    def data(self) -> Any:
        """The rows, or a tuple with those of each component."""
        return tuple(getattr(self, name) for name in self._names) if self._names else self._data

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, key: Any) -> Any:
        """The item with this id."""
        return self._item(self.index.get_pos(key))

    def __iter__(self) -> Iterator[Any]:
        return map(self._item, range(len(self)))  # by position: an id may be in a batch twice

    def load(self, src: Any, dst: str | Sequence[str] | None = None) -> Self:
        """Copy this batch's rows of `src`, which is indexed by id, and return the batch.

        For several components `src` is a tuple or a dict of sources. `dst` picks which to fill.
        """
        names, ids = self._names if dst is None else _names(dst), self.index.indices
        if not names:
            self._data = (
                tuple(_rows(s, ids) for s in src) if type(src) is tuple else _rows(src, ids)
            )
            return self
        for name, source in zip(names, _sources(src, names), strict=True):
            setattr(self, name, None if source is None else _rows(source, ids))
            if name not in self._names:
                self._names += (name,)
        return self

    def _item(self, position: Any) -> Any:
        if self._names:
            return Item(self, position)
        if self._data is None:
            raise ValueError("This batch has no data yet. Call load(src=...), or use `indices`.")
        if type(self._data) is tuple:
            return tuple(rows[position] for rows in self._data)
        return self._data[position]


class Item:
    """One item of a batch. Reading and writing its components reads and writes the batch's."""

    def __init__(self, batch: Batch, position: Any) -> None:
        vars(self).update(_batch=batch, _position=position)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        rows = self._rows(name)
        return None if rows is None else rows[self._position]

    def __setattr__(self, name: str, value: Any) -> None:
        if (rows := self._rows(name)) is None:
            raise ValueError(f"The batch has no {name!r} yet. Load or assign it as a whole first.")
        rows[self._position] = value

    def __iter__(self) -> Iterator[Any]:
        return (getattr(self, name) for name in self._batch._names)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in self._batch._names)
        return f"Item({fields})"

    def _rows(self, name: str) -> Any:
        if name not in self._batch._names:
            raise AttributeError(f"{name!r} is not among the components {self._batch._names}.")
        return getattr(self._batch, name)


def _names(components: str | Sequence[str] | None) -> tuple[str, ...]:
    return (components,) if isinstance(components, str) else tuple(components or ())


def _sources(src: Any, names: tuple[str, ...]) -> Sequence[Any]:
    if isinstance(src, Mapping) and any(name in src for name in names):
        return [src.get(name) for name in names]
    if len(names) == 1 and type(src) is not tuple:
        return [src]
    if not isinstance(src, tuple | list) or len(src) != len(names):
        raise ValueError(f"The components {names} need a tuple or a dict with a source for each.")
    return src


def _rows(source: Any, ids: NDArray[Any]) -> Any:
    if isinstance(source, np.ndarray):
        if ids.dtype.kind not in "iu":
            raise TypeError(
                f"An array's rows cannot be looked up by ids such as {ids[0]!r}. "
                "Use integer ids, or a dict from id to row."
            )
        return source.take(ids, 0) if source.flags.c_contiguous else source[ids]
    if hasattr(source, "loc"):  # pandas
        rows = source.loc[ids]
        array = rows.to_numpy(copy=True)
    else:
        rows = [source[key] for key in ids.tolist()]
        try:
            array = np.array(rows)
        except ValueError:  # rows of different shapes
            return np.fromiter(map(np.array, rows), object, len(rows))
    check_integers_kept(rows, array)
    return array
