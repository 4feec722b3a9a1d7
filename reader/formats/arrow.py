"""Arrow's columns as NumPy values."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.reader.formats.optional import require


def library() -> Any:
    return require("pyarrow", "tables")


def rows(table: Any) -> Iterator[dict[str, Any]]:
    """A dict for each row of a Table or a RecordBatch."""
    return _dicts(table.column_names, table.columns)


def cells(column: NDArray[Any]) -> Iterable[Any]:
    """A column's values, of which none keeps the others' memory alive."""
    return column if column.ndim == 1 else map(np.ndarray.copy, column)


def to_numpy(array: Any) -> NDArray[Any]:
    """A missing float is NaN, a missing time NaT, and any other missing value None.

    A list of numbers becomes an array, another list a list, and a struct a dict.
    """
    pa, kind = library(), array.type
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if isinstance(kind, pa.FixedShapeTensorType) and not array.null_count:
        return np.array(array.to_numpy_ndarray())
    if isinstance(kind, pa.BaseExtensionType):
        return to_numpy(array.storage)
    if pa.types.is_dictionary(kind):
        return to_numpy(array.dictionary_decode())
    if pa.types.is_struct(kind) and kind.num_fields:
        return _with_gaps(_dicts([field.name for field in kind], array.flatten()), array)
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return array.to_numpy(False) if pa.types.is_map(kind) else _lists(array)
    if not pa.types.is_primitive(kind) or pa.types.is_time(kind) or pa.types.is_null(kind):
        return np.fromiter(array.to_pylist(), object, len(array))
    if array.null_count and (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        return _with_gaps(to_numpy(array.fill_null(pa.scalar(0).cast(kind))), array)
    values: NDArray[Any] = array.to_numpy(zero_copy_only=False, writable=True)
    return values


def _dicts(names: Sequence[str], columns: Iterable[Any]) -> Iterator[dict[str, Any]]:
    values = zip(*(cells(to_numpy(column)) for column in columns), strict=True)
    return map(dict, map(zip, repeat(names), values))


def _lists(array: Any) -> NDArray[Any]:
    flat = to_numpy(array.flatten())
    size = getattr(array.type, "list_size", None)
    if size is not None and not (array.null_count or flat.dtype.hasobject):
        return flat.reshape(len(array), size, *flat.shape[1:])
    ends = accumulate(array.value_lengths().fill_null(0).to_pylist(), initial=0)
    part: Any = list if flat.dtype.hasobject else np.ndarray.copy
    return _with_gaps((part(flat[start:end]) for start, end in pairwise(ends)), array)


def _with_gaps(values: Iterable[Any], array: Any) -> NDArray[Any]:
    objects = np.fromiter(values, object, len(array))
    if array.null_count:
        objects[array.is_null().to_numpy(zero_copy_only=False)] = None
    return objects
