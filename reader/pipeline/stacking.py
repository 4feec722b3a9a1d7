"""Elements to a batch with the same structure, as they are or padded."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from feedline.reader.engine.buffers import BufferPool
from feedline.reader.exact import check_arrays_kept
from feedline.reader.loader.collate import is_tensor, stack, tensor_to_array
from feedline.reader.nest import rebuild
from feedline.reader.pipeline.elements import Array, as_array, describe

_TEXT = (str, bytes)


def stacked(elements: Sequence[Any], pool: BufferPool) -> Any:
    first = elements[0]
    if isinstance(first, np.ndarray):
        large = first.nbytes * len(elements) >= pool.min_bytes
        if large and all(_alike(first, element) for element in elements):
            return np.stack(elements, out=pool.empty((len(elements), *first.shape), first.dtype))
    elif isinstance(first, _TEXT):
        return as_array(elements)
    elif isinstance(first, tuple | Mapping):
        return rebuild(first, [stacked(column, pool) for column in by_component(elements).values()])
    elif is_tensor(first):
        return stacked([tensor_to_array(element) for element in elements], pool)
    batch = stack(elements)
    return as_array(elements) if batch.dtype.kind in "OSU" else batch


def padded(elements: Sequence[Any], shapes: Any, values: Any, unknown: int | None = None) -> Any:
    """Pad each axis at its end: to its size in `shapes`, else to `unknown`, else to the longest."""
    first = elements[0]
    if not isinstance(first, tuple | Mapping):
        return _pad([as_array(element) for element in elements], shapes, values, unknown)
    columns = by_component(elements)
    shapes = per_component(shapes, columns, "padded_shapes")
    values = per_component(values, columns, "padding_values")
    return rebuild(first, [padded(columns[k], shapes[k], values[k], unknown) for k in columns])


def _alike(first: Array, other: Any) -> bool:
    return type(other) is np.ndarray and other.shape == first.shape and other.dtype == first.dtype


def by_component(elements: Sequence[Any]) -> dict[Any, Sequence[Any]]:
    """Each component's values, by its key or number."""
    first = elements[0]
    kind = tuple if isinstance(first, tuple) else Mapping
    if all(issubclass(each, kind) for each in set(map(type, elements))):
        with suppress(KeyError, ValueError):
            if kind is tuple:
                return dict(enumerate(zip(*elements, strict=True)))
            if len(set(map(len, elements))) == 1:
                return {key: [element[key] for element in elements] for key in first}
    odd = next(at for at, element in enumerate(elements) if _keys(element) != _keys(first))
    raise ValueError(
        f"Cannot batch elements of different structure: sample 0 is {describe(first)} and "
        f"sample {odd} is {describe(elements[odd])}. Give them the same components."
    )


def _keys(element: Any) -> object:
    if isinstance(element, Mapping):
        return element.keys()
    return len(element) if isinstance(element, tuple) else None


def per_component(setting: Any, columns: dict[Any, Any], name: str) -> Mapping[Any, Any]:
    if not isinstance(setting, tuple | list | Mapping):
        return dict.fromkeys(columns, setting)
    given = setting if isinstance(setting, Mapping) else dict(enumerate(setting))
    if given.keys() != columns.keys():
        raise ValueError(
            f"{name} must have the structure of an element, whose components are "
            f"{list(columns)}, but it is {setting!r}."
        )
    return given


def _pad(arrays: list[Array], shape: Any, value: Any, unknown: int | None) -> Array:
    shapes = {array.shape for array in arrays}
    rank = arrays[0].ndim
    wanted = [None] * rank if shape is None else list(shape) if np.iterable(shape) else [shape]
    if any(len(each) != len(wanted) for each in shapes):
        raise ValueError(
            f"Cannot pad arrays of shapes {sorted(shapes)} to {wanted}: "
            "they must all have that number of axes."
        )
    longest = [max(sizes) for sizes in zip(*shapes, strict=True)]
    free = list(longest)
    if unknown is not None:  # without shapes, only the first axis is taken to vary
        free = [unknown] * rank if shape is not None else [unknown, *longest[1:]][:rank]
    sizes = [free[axis] if size in (None, -1) else size for axis, size in enumerate(wanted)]
    if any(most > size for most, size in zip(longest, sizes, strict=True)):
        raise ValueError(
            f"Cannot pad to {sizes}: this batch needs {longest}, and padding never truncates. "
            "Allow a larger size, or None for the longest."
        )
    filled = [array for array in arrays if array.size] or arrays  # an empty list has no type
    dtype = np.result_type(*{array.dtype for array in filled})
    check_arrays_kept(filled, dtype)
    batch = np.full((len(arrays), *sizes), _padding(value, filled[0], dtype), dtype)
    for number, array in enumerate(arrays):
        corner: Any = (number, *map(slice, array.shape), ...)
        batch[corner] = array
    return batch


def _padding(value: Any, example: Array, dtype: np.dtype[Any]) -> Any:
    if dtype.hasobject:
        text = example.flat[0] if example.size else ""
        return np.array(text[:0] if value is None and isinstance(text, _TEXT) else value, object)
    if value is None:
        return 0
    if dtype.kind in "biu" and np.asarray(value).astype(dtype) != value:
        raise ValueError(f"The padding value {value!r} does not fit in {dtype}. Choose another.")
    return value
