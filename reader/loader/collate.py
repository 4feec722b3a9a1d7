"""Samples to a batch, by torch's rules, as NumPy arrays."""

import copy
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.reader.exact import check_arrays_kept, check_integers_kept

_STACKED = (np.ndarray, int, float, np.generic, complex)


class RaggedError(ValueError, RuntimeError):
    """Samples do not fit together. Code written for torch expects a RuntimeError."""


def stack(arrays: Sequence[Any]) -> NDArray[Any]:
    """Arrays or numbers of one shape, as one new array with a leading axis for the samples."""
    try:
        batch = np.array(arrays)  # one loop in C; np.stack spends a microsecond on each sample
    except ValueError:
        expected = np.shape(arrays[0])
        for position, array in enumerate(arrays):
            if np.shape(array) != expected:
                raise RaggedError(
                    f"Cannot batch arrays of different shapes: sample 0 has {expected} and sample "
                    f"{position} has {np.shape(array)}. Resize or pad them to one shape."
                ) from None
        raise
    if batch.ndim == 1 or not isinstance(arrays[0], np.ndarray):
        check_integers_kept(arrays, batch)
    else:
        check_arrays_kept(arrays, batch.dtype)
    return batch


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack numbers, arrays and tensors, field by field.

    Mappings and named tuples keep their type, other sequences become lists of batched fields, and
    strings are left as they are.
    """
    if len(batch) == 0:
        raise ValueError("Cannot collate an empty batch.")
    first = batch[0]
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, _STACKED):
        return _numeric(stack(batch), batch)
    if isinstance(first, Mapping):
        _check_fields([sample.keys() for sample in batch], "their keys")
        return _mapping_like(first, {key: _field(key, [s[key] for s in batch]) for key in first})
    if isinstance(first, Sequence):
        _check_fields(list(map(len, batch)), "length")
        fields = [_field(at, values) for at, values in enumerate(zip(*batch, strict=True))]
        return _sequence_like(first, fields)
    if is_tensor(first):
        return stack([tensor_to_array(sample) for sample in batch])
    raise TypeError(
        f"default_collate cannot batch values of type {type(first).__name__}. Return arrays, "
        "numbers, strings, or dicts and tuples of them, or pass your own collate_fn."
    )


def default_convert(sample: Any) -> Any:
    """One unbatched sample, with its tensors as arrays and, as in torch, its tuples as lists."""
    if isinstance(sample, Mapping):
        return _mapping_like(sample, {key: default_convert(part) for key, part in sample.items()})
    if isinstance(sample, list | tuple):
        return _sequence_like(sample, [default_convert(part) for part in sample])
    return tensor_to_array(sample) if is_tensor(sample) else sample


def is_tensor(value: object) -> bool:
    """Whether this is another library's array, such as torch's or JAX's."""
    return hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)


def tensor_to_array(tensor: Any) -> NDArray[Any]:
    try:
        array: NDArray[Any] = tensor.numpy()  # several times faster than torch's __array__
    except AttributeError:
        return np.asarray(tensor)
    return array


def _numeric(array: NDArray[Any], batch: Sequence[Any]) -> NDArray[Any]:
    if array.dtype.kind in "OSU":
        odd = next((s for s in batch if np.asarray(s).dtype.kind in "OSU"), batch[0])
        raise TypeError(
            f"default_collate expected numbers, but a sample holds {odd!r:.80}. "
            "Correct that sample, or pass your own collate_fn."
        )
    return array


def _field(key: object, values: Sequence[Any]) -> Any:
    try:
        return default_collate(values)
    except (TypeError, ValueError) as error:
        error.add_note(f"In field {key!r} of the samples.")
        raise


def _check_fields(found: list[Any], what: str) -> None:
    if found.count(found[0]) != len(found):
        position = next(at for at, fields in enumerate(found) if fields != found[0])
        raise RaggedError(
            f"Cannot batch samples that differ in {what}: sample 0 has {found[0]} and sample "
            f"{position} has {found[position]}. Make them alike, or pass your own collate_fn."
        )


def _mapping_like(model: Mapping[Any, Any], fields: dict[Any, Any]) -> Any:
    if type(model) is dict or not isinstance(model, MutableMapping):
        return fields
    clone = copy.copy(model)  # keeps what a subclass adds, such as a default factory
    clone.update(fields)
    return clone


def _sequence_like(model: Any, fields: list[Any]) -> Any:
    return type(model)(*fields) if hasattr(model, "_fields") else fields
