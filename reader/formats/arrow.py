"""Arrow's columns as NumPy values."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, pairwise, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.reader.formats.optional import require


@functools.cache
def library() -> Any:
    return require("pyarrow", "tables")


def columns(table: Any) -> dict[str, NDArray[Any]]:
    """Of a Table or a RecordBatch."""
    return dict(zip(table.column_names, map(column, table.columns), strict=True))


def column(array: Any) -> NDArray[Any]:
    """`to_numpy`, with lists of numbers that happen to have one length as one array."""
    pa = library()
    array = _whole(array)
    if isinstance(array.type, pa.ListType | pa.LargeListType) and not pa.types.is_map(array.type):
        lengths = np.diff(array.offsets.to_numpy())
        if len(array) and not array.null_count and (lengths == lengths[0]).all():
            return _lists(array, int(lengths[0]))
    return to_numpy(array)


def rows(columns: Mapping[Any, NDArray[Any]]) -> Iterator[dict[Any, Any]]:
    values = zip(*map(cells, columns.values()), strict=True)
    return map(dict, map(zip, repeat(list(columns)), values))


def cells(column: NDArray[Any]) -> Iterable[Any]:
    """A column's values, of which none keeps the others' memory alive."""
    return column if column.ndim == 1 else map(np.ndarray.copy, column)


def to_numpy(array: Any) -> NDArray[Any]:
    """A missing float is NaN, a missing time NaT, and any other missing value None.

    A list of numbers becomes an array, another list a list, and a struct a dict.
    """
    pa, kind, array = library(), array.type, _whole(array)
    if isinstance(kind, pa.FixedShapeTensorType) and not array.null_count:
        return np.array(array.to_numpy_ndarray())
    if isinstance(kind, pa.BaseExtensionType):
        return to_numpy(array.storage)
    if pa.types.is_dictionary(kind):
        return to_numpy(array.dictionary_decode())
    if pa.types.is_struct(kind) and kind.num_fields:
        fields = zip(kind, array.flatten(), strict=True)
        return _with_gaps(rows({field.name: column(values) for field, values in fields}), array)
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        size = getattr(kind, "list_size", None)
        return array.to_numpy(False) if pa.types.is_map(kind) else _lists(array, size)
    if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return np.asarray(array.to_numpy(zero_copy_only=False))
    if not pa.types.is_primitive(kind) or pa.types.is_time(kind) or pa.types.is_null(kind):
        return np.fromiter(array.to_pylist(), object, len(array))
    if array.null_count and (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        return _with_gaps(to_numpy(array.fill_null(pa.scalar(0).cast(kind))), array)
    values: NDArray[Any] = array.to_numpy(zero_copy_only=False, writable=True)
    return values


def _whole(array: Any) -> Any:
    if not isinstance(array, library().ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def _lists(array: Any, size: int | None) -> NDArray[Any]:
    flat = to_numpy(_flattened(array))
    if size is not None and not (array.null_count or flat.dtype.hasobject):
        return flat.reshape(len(array), size, *flat.shape[1:])
    ends = accumulate(array.value_lengths().fill_null(0).to_pylist(), initial=0)
    part: Any = list if flat.dtype.hasobject else np.ndarray.copy
    return _with_gaps((part(flat[start:end]) for start, end in pairwise(ends)), array)


def _flattened(array: Any) -> Any:
    if array.null_count or not hasattr(array, "offsets"):
        return array.flatten()
    start, stop = array.offsets[0].as_py(), array.offsets[-1].as_py()
    return array.values.slice(start, stop - start)  # flatten() goes through a compute kernel


def _with_gaps(values: Iterable[Any], array: Any) -> NDArray[Any]:
    objects = np.fromiter(values, object, len(array))
    if array.null_count:
        objects[array.is_null().to_numpy(zero_copy_only=False)] = None
    return objects
