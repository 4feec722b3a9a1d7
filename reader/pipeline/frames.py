"""Rows of a table that travel as columns, so that shuffle and batch do no work for each row.

A stage that is `columnar` can give its elements this way too, with the same order and positions.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.reader.formats import arrow
from feedline.reader.pipeline.elements import Array
from feedline.reader.pipeline.run import Items, Position

Columns = dict[Any, Array]

_WHOLE_ROWS = None  # names the one column that rows with different columns are kept in


class Frame(NamedTuple):
    columns: Columns
    length: int
    after: Callable[[int], Position]  # the position after a row

    def items(self) -> Items:
        return zip(rows(self.columns), map(self.after, range(self.length)), strict=True)


def rows(columns: Columns) -> Iterator[Any]:
    return iter(columns[_WHOLE_ROWS]) if _WHOLE_ROWS in columns else arrow.rows(columns)


def alike(parts: Sequence[Columns]) -> list[Columns]:
    """The same rows, with the columns that differ in type or shape turned into objects."""
    names = list(parts[0])
    if any(list(part) != names for part in parts):
        return [{_WHOLE_ROWS: np.fromiter(rows(part), object)} for part in parts]
    differ = {n for n in names if len({(p[n].dtype, p[n].shape[1:]) for p in parts}) > 1}
    return [{n: _objects(part[n]) if n in differ else part[n] for n in names} for part in parts]


def _objects(column: Array) -> Array:
    return column if column.dtype.hasobject else np.fromiter(arrow.cells(column), object)


def in_batches(
    frames: Iterator[Frame], size: int, whole_only: bool, stack: Callable[[list[Any]], Any]
) -> Items:
    """`stack` makes a batch of a list of values."""

    def batch(columns: Columns, part: slice) -> Any:
        batches = {}
        for name, column in columns.items():
            values = column[part]
            nested = values.dtype.hasobject and not isinstance(values[0], str | bytes)
            batches[name] = stack(values.tolist()) if nested else values.copy()
        return batches.get(_WHOLE_ROWS, batches)

    begun: list[Columns] = []  # a batch that goes on in the next frame
    room = size
    for columns, length, after in frames:
        if length < room:
            begun.append(columns)
            room -= length
            continue
        yield batch(_joined([*begun, _part(columns, slice(room))]), slice(None)), after(room - 1)
        for end in range(room + size, length + 1, size):
            yield batch(columns, slice(end - size, end)), after(end - 1)
        left = (length - room) % size
        begun, room = [_part(columns, slice(-left, None))] if left else [], size - left
    if begun and not whole_only:
        yield batch(_joined(begun), slice(None)), after(length - 1)


def _part(columns: Columns, part: slice) -> Columns:
    return {name: column[part] for name, column in columns.items()}


def _joined(parts: list[Columns]) -> Columns:
    if len(parts) == 1:
        return parts[0]
    parts = alike(parts)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
