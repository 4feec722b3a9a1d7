"""The gradient of a table of which a step used only some rows.

Shapes here do not depend on values, so that a step can be recorded and never waits for a GPU.
Only with NumPy itself, where neither matters, are repeated rows dropped.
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


def sum_rows(xp: Any, height: int, rows: Array, values: Array) -> Array:
    """An array of `height` rows, in which each `values[i]` is added to row `rows[i]`."""
    width = math.prod(values.shape[1:])
    flat, columns = xp.zeros(height * width, values.dtype), xp.arange(width)
    starts = rows.astype("int64", copy=False).reshape(-1, 1) * width
    for part in row_blocks(xp, values):  # add.at is many times faster in one dimension than in two
        xp.add.at(flat, (starts[part] + columns).reshape(-1), values[part].reshape(-1))
    return flat.reshape(height, *values.shape[1:])


class SparseRows:
    """`values[i]` belongs to row `rows[i]` of a table with `height` rows. Rows may repeat."""

    def __init__(self, rows: Array, values: Array, height: int) -> None:
        self.rows, self.values, self.height = rows, values, height

    def dense(self, xp: Any) -> Array:
        return sum_rows(xp, self.height, self.rows, self.values)

    def merged(self, xp: Any) -> "SparseRows":
        """The same gradient, in which one entry of each row holds its total and any others zero."""
        rows, _, totals = self._grouped(xp)
        return SparseRows(rows, totals, self.height)

    def totals(self, xp: Any) -> tuple[Array, Array]:
        """Rows, which may still repeat, and for each of them its total."""
        rows, groups, totals = self._grouped(xp)
        return (rows, totals) if xp is np else (self.rows, totals.take(groups, 0))

    def _grouped(self, xp: Any) -> tuple[Array, Array, Array]:
        if xp is np:
            rows, groups = np.unique(self.rows, return_inverse=True)
        else:
            rows = xp.sort(self.rows)
            groups = xp.searchsorted(rows, self.rows)
        return rows, groups, sum_rows(xp, rows.size, groups, self.values)
