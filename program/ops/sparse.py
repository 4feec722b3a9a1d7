"""The gradient of a table of which a step used only some rows.

Shapes here do not depend on values, so that a step can be recorded and never waits for a GPU.
"""

import math
from typing import Any

import numpy as np

from feedline.program.ops.base import Array

_CACHED_VALUES = 1 << 15


def row_blocks(xp: Any, array: Array) -> list[slice]:
    """Runs of rows whose temporaries stay in NumPy's cache. A recording or a GPU takes them all."""
    if xp is not np or array.size <= _CACHED_VALUES:
        return [slice(None)]
    step = max(_CACHED_VALUES * len(array) // array.size, 1)
    return [slice(first, first + step) for first in range(0, len(array), step)]


def add_rows(xp: Any, table: Array, rows: Array, values: Array) -> None:
    """Add each `values[i]` to `table[rows[i]]`."""
    if xp is not np or not table.flags.c_contiguous:
        xp.add.at(table, rows, values)
        return
    width = math.prod(table.shape[1:])  # NumPy's add.at is many times faster in one dimension
    flat, columns = table.reshape(-1), np.arange(width)
    starts = rows.astype(np.int64, copy=False).reshape(-1, 1) * width
    values = values.reshape(len(starts), width)
    for part in row_blocks(np, values):
        np.add.at(flat, (starts[part] + columns).reshape(-1), values[part].reshape(-1))


def max_rows(xp: Any, table: Array, rows: Array, values: Array) -> None:
    """Raise each `table[rows[i]]` to `values[i]`."""
    xp.maximum.at(table, rows, values)
    if xp is not np and isinstance(table, xp.ndarray) and table.dtype.kind == "f":
        xp.add.at(table, rows, xp.where(xp.isnan(values), values, 0))  # CuPy's drops a NaN


def sum_rows(xp: Any, height: int, rows: Array, values: Array) -> Array:
    """An array of `height` rows, in which each `values[i]` is added to row `rows[i]`."""
    table = xp.zeros((height, *values.shape[1:]), values.dtype)
    add_rows(xp, table, rows.reshape(-1), values)
    return table


class SparseRows:
    """`values[i]` belongs to row `rows[i]` of a table with `height` rows. Rows may repeat."""

    def __init__(self, rows: Array, values: Array, height: int) -> None:
        self.rows, self.values, self.height = rows, values, height

    def dense(self, xp: Any) -> Array:
        count = self.rows.size
        if xp is np or 2 * count > self.height:
            return sum_rows(xp, self.height, self.rows, self.values)
        # As a gather from the few totals, it fuses into its use and never reaches memory.
        places = xp.full(self.height, count, "int32")
        places[self.rows] = xp.arange(count, dtype="int32")
        return sum_rows(xp, count + 1, places.take(self.rows), self.values).take(places, 0)

    def merged(self, xp: Any) -> "SparseRows":
        """The same gradient, in which one entry of each row holds its total and any others zero."""
        return SparseRows(self.rows, self._grouped(xp)[1], self.height)

    def totals(self, xp: Any) -> tuple[Array, Array]:
        """The rows, which may still repeat, and for each of them its total."""
        groups, totals = self._grouped(xp)
        return self.rows, totals.take(groups, 0)

    def _grouped(self, xp: Any) -> tuple[Array, Array]:
        """For each entry, the one entry that stands for its row; and the totals, held by those.

        This takes no sort, and touches only the used rows of `chosen`.
        """
        chosen = xp.empty(self.height, "int64")
        chosen[self.rows] = xp.arange(self.rows.size)
        groups = chosen.take(self.rows)
        return groups, sum_rows(xp, self.rows.size, groups, self.values)
