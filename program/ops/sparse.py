"""The gradient of a table of which a step used only some rows."""

from typing import Any

from feedline.program.ops.base import Array


class SparseRows:
    """`values[i]` belongs to row `rows[i]` of a table with `height` rows. Rows may repeat."""

    def __init__(self, rows: Array, values: Array, height: int) -> None:
        self.rows, self.values, self.height = rows, values, height

    def dense(self, xp: Any) -> Array:
        table = xp.zeros((self.height, *self.values.shape[1:]), self.values.dtype)
        xp.add.at(table, self.rows, self.values)
        return table
