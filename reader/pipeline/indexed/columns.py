"""DataFrames, Arrow tables and Hugging Face datasets, as dicts of columns."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from feedline.reader.engine.buffers import BufferPool
from feedline.reader.formats import arrow
from feedline.reader.pipeline.elements import Array, copy_arrays
from feedline.reader.pipeline.indexed.orders import Indices, Laps
from feedline.reader.pipeline.indexed.tables import Rows, Spares, Table
from feedline.reader.pipeline.run import Run
from feedline.reader.pipeline.stacking import stacked

Column = Array | Callable[[Indices], Array]  # an array to gather from, or a way to look rows up

_ROWS_AT_ONCE = 64


class Columns(Table):
    """An Arrow column is converted only as its rows are read, so it may be a mapped file."""

    def __init__(self, table: Any, wanted: Sequence[Any] | None) -> None:
        self._stored_at: Indices | None = None  # for a dataset that is a selection of its table
        is_frame = hasattr(table, "iloc") and hasattr(table, "columns")
        if is_frame:
            names = list(table.columns)
        else:
            table, names, self._stored_at = _as_arrow(table)
        wanted = names if wanted is None else wanted
        if unclear := [name for name in wanted if names.count(name) != 1] or not wanted:
            raise ValueError(
                f"from_table() needs columns that the table has once each, unlike "
                f"{unclear if wanted else 'none'}. It has {names}."
            )
        convert = _of_series if is_frame else _of_arrow
        self._columns = {name: convert(table[name]) for name in wanted}
        size = len(table if self._stored_at is None else self._stored_at)
        super().__init__(f"from_table({size})", size=size)

    def locate(self, run: Run, indices: Indices, laps: Laps) -> Any:
        indices = indices if self._stored_at is None else self._stored_at[indices]
        return {
            name: _LookedUp(column, indices) if callable(column) else Rows(column, indices)
            for name, column in self._columns.items()
        }


class _LookedUp(Rows):
    def __init__(self, look_up: Callable[[Indices], Array], indices: Indices) -> None:
        self._look_up, self.indices, self.stored = look_up, indices, True

    def one_by_one(self) -> Iterable[Any]:
        return chain.from_iterable(map(arrow.cells, self._in_groups(_ROWS_AT_ONCE)))

    def in_batches(self, size: int, spares: Spares) -> Iterable[Array]:
        groups, pool = self._in_groups(size), BufferPool(0)
        return (stacked(list(each), pool) if each.dtype.hasobject else each for each in groups)

    def _in_groups(self, size: int) -> Iterable[Array]:
        starts = range(0, len(self.indices), size)
        return (self._look_up(self.indices[at : at + size]) for at in starts)


def _as_arrow(table: Any) -> tuple[Any, list[str], Indices | None]:
    """The table, the columns that it shows, and where its rows are stored if not in order."""
    if hasattr(table, "with_format") and hasattr(table, "_indices"):
        if table.format["type"] == "custom":
            raise ValueError(
                "from_table() reads a dataset as it is stored, so it would leave out this one's "
                "transform. Use from_sequence(), or move the transform to map()."
            )
        chosen = table._indices
        stored_at = None if chosen is None else chosen.column(0).to_numpy().astype(np.int64)
        hides = table.format["columns"] and not table.format["output_all_columns"]
        return table.data.table, table.format["columns"] if hides else table.column_names, stored_at
    if not hasattr(table, "__arrow_c_stream__"):
        raise TypeError(
            "from_table() takes a DataFrame, an Arrow table or one split of a Hugging Face "
            f"dataset, not {type(table).__name__}. Use from_tensor_slices() for a dict of arrays, "
            "and from_generator() for a streaming dataset."
        )
    table = arrow.library().table(table)
    return table, table.column_names, None


def _of_series(series: Any) -> Column:
    if not isinstance(series.dtype, np.dtype):
        return _of_arrow(arrow.library().table({"": series})[0])
    values: Array = series.to_numpy()
    return partial(_take_objects, values) if values.dtype.hasobject else values


def _take_objects(values: Array, indices: Indices) -> Array:
    return np.fromiter(map(copy_arrays, values[indices]), object, len(indices))


def _of_arrow(column: Any) -> Column:
    types = arrow.library().types
    numeric = types.is_integer(column.type) or types.is_floating(column.type)
    if numeric and not column.null_count:
        return np.asarray(column.to_numpy())
    if column.num_chunks == 1:
        return lambda indices: arrow.column(column.chunk(0).take(indices))
    chunks = column.chunks
    starts = np.cumsum([0, *map(len, chunks)])

    def look_up(indices: Indices) -> Array:
        """Arrow's own take() would first join all the chunks."""
        numbers = starts.searchsorted(indices, "right") - 1
        places = zip(numbers.tolist(), (indices - starts[numbers]).tolist(), strict=True)
        cells = [chunks[number].slice(at, 1) for number, at in places]
        return arrow.column(arrow.library().concat_arrays(cells))

    return look_up
