"""The gradient of a table of which a step used only some rows."""

import math
from typing import Any

from feedline.program.ops.base import Array


def sum_rows(xp: Any, height: int, rows: Array, values: Array) -> Array:
    """An array of `height` rows, in which each `values[i]` is added to row `rows[i]`."""
    width = math.prod(values.shape[1:])
    flat = xp.zeros(height * width, values.dtype)
    # NumPy's add.at is many times faster in one dimension than in two.
    positions = rows.astype("int64", copy=False).reshape(-1, 1) * width + xp.arange(width)
    xp.add.at(flat, positions.reshape(-1), values.reshape(-1))
    return flat.reshape(height, *values.shape[1:])


class SparseRows:
    """`values[i]` belongs to row `rows[i]` of a table with `height` rows. Rows may repeat."""

    def __init__(self, rows: Array, values: Array, height: int) -> None:
        self.rows, self.values, self.height = rows, values, height

    def dense(self, xp: Any) -> Array:
        return sum_rows(xp, self.height, self.rows, self.values)

    def merged(self, xp: Any) -> "SparseRows":
        """The same gradient, in which one entry of each row holds its total and the rest zero."""
        ordered, _, totals = self._grouped(xp)
        return SparseRows(ordered, totals, self.height)

    def totals(self, xp: Any) -> Array:
        """For each entry, the total of its row."""
        _, groups, totals = self._grouped(xp)
        return totals.take(groups, 0)

    def _grouped(self, xp: Any) -> tuple[Array, Array, Array]:
        # Unlike `unique`, this gives shapes that do not depend on values.
        ordered = xp.sort(self.rows)
        groups = xp.searchsorted(ordered, self.rows)
        return ordered, groups, sum_rows(xp, self.rows.size, groups, self.values)
