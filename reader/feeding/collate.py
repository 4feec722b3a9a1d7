"""Turns what a source yields into a HostBatch, or into an error that points at the bad sample."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.reader.engine.buffers import BufferPool
from feedline.reader.feeding.columns import Column
from feedline.reader.feeding.convert import lod_of
from feedline.reader.feeding.slots import HostBatch, LoD, Misfit, Slot

_POOL_BYTES = 1 << 30


class Collator:
    """Builds batches for fixed slots. `number` is a batch's position in its epoch, for errors."""

    def __init__(self, slots: Sequence[Slot], name: str) -> None:
        self.slots = tuple(slots)
        self.name = name
        self.pool = BufferPool(_POOL_BYTES)
        self._columns = [Column(slot) for slot in slots]
        self._has_lod = any(slot.lod_level for slot in slots)

    def from_samples(self, samples: Any, number: int | None = None) -> HostBatch:
        """Collate samples that each have a value for every slot."""
        fields = self._transpose(samples, number)
        arrays: list[NDArray[Any]] = []
        lods: list[LoD] = []
        pool = self.pool
        for column, values in zip(self._columns, fields):  # noqa: B905 (just counted)
            try:
                if column.slot.lod_level:
                    array, lod = column.stack_sequences(values, pool)
                else:
                    array, lod = column.stack(values, pool), ()
            except Misfit as misfit:
                sample, cause = _find_bad_sample(column.slot, values) or (0, misfit)
                raise self._error(number, sample, f"slot {column.slot}: {cause}") from None
            arrays.append(array)
            lods.append(lod)
        return HostBatch(arrays, lods if self._has_lod else None)

    def from_arrays(self, batch: Any, number: int | None = None) -> HostBatch:
        """Copy a batch that has an array or a LoDTensor for every slot."""
        return self._copy(batch, number, fit_all=False)

    def _copy(self, batch: Any, number: int | None, fit_all: bool) -> HostBatch:
        if len(self.slots) == 1 and _is_bare(batch, self.slots[0]):
            batch = (batch,)
        arrays, lods = [], []
        for column, value in zip(self._columns, self._fields(batch, number, None), strict=True):
            slot = column.slot
            try:
                array = column.copy(value, self.pool, fit_all or not slot.fitted_when_fed)
                lods.append(lod_of(slot, value, len(array) if array.ndim else 0))
            except Misfit as misfit:
                raise self._error(number, misfit.row, f"slot {slot}: {misfit}") from None
            arrays.append(array)
        if any(lods):
            return HostBatch(arrays, lods)
        if all(array.shape[:1] == (0,) for array in arrays):
            raise self._error(number, None, _EMPTY)
        return HostBatch(arrays)

    def from_either(self, batch: Any, number: int | None = None) -> HostBatch:
        """For a Pipeline or DataLoader, whose stacked fields must never be read as samples."""
        stacked = not isinstance(batch, list | tuple) or (
            len(batch) == len(self.slots) and all(hasattr(field, "__array__") for field in batch)
        )
        if stacked:
            return self._copy(batch, number, fit_all=True)
        return self.from_samples(batch, number)

    def _transpose(self, samples: Any, number: int | None) -> list[tuple[Any, ...]]:
        if type(samples) is not list:
            if isinstance(samples, Mapping) or not isinstance(samples, Iterable):
                found = f"expected a list of samples, found {type(samples).__name__}."
                raise self._error(number, None, f"{found} {_SAMPLE_LIST_HINT}")
            samples = list(samples)
        if not samples:
            raise self._error(number, None, _EMPTY)
        if type(samples[0]) in (tuple, list):
            try:
                fields = list(zip(*samples, strict=True))
            except (TypeError, ValueError):
                pass
            else:
                if len(fields) == len(self.slots):
                    return fields
        rows = [self._fields(sample, number, index) for index, sample in enumerate(samples)]
        return list(zip(*rows, strict=True))

    def _fields(self, element: Any, number: int | None, sample: int | None) -> Sequence[Any]:
        """A sample's or a batch's values, in slot order."""
        if type(element) in (tuple, list) and len(element) == len(self.slots):
            return element  # type: ignore[no-any-return]
        names = [slot.name for slot in self.slots]
        if isinstance(element, Mapping):
            if all(name in element for name in names):
                return [element[name] for name in names]
            found = f"the keys {list(element)}"
        elif np.iterable(element) and not isinstance(element, str | bytes):
            if len(values := list(element)) == len(names):
                return values
            found = str(len(values))
        else:
            found = f"a bare {type(element).__name__}"
        hint = _BATCH_HINT if sample is None else _SAMPLE_LIST_HINT
        raise self._error(
            number, sample, f"expected {len(names)} fields {names}, found {found}. {hint}"
        )

    def _error(self, number: int | None, sample: int | None, problem: str) -> ValueError:
        places = [("batch", number), ("sample", sample)]
        where = "".join(f", {word} {index}" for word, index in places if index is not None)
        return ValueError(f"{self.name}{where}: {problem}")


_EMPTY = "the batch is empty. Leave it out in the source."
_SAMPLE_LIST_HINT = (
    "Each batch must be a list of tuples, as paddle.batch makes. A source of ready-made arrays "
    "goes to decorate_batch_generator or set_batch_generator."
)
_BATCH_HINT = (
    "Each batch must hold one array per slot. A source of sample lists goes to "
    "decorate_sample_list_generator or set_sample_list_generator."
)


def _is_bare(batch: Any, slot: Slot) -> bool:
    """Whether `batch` is the only slot's array itself, and not a container that holds it."""
    if isinstance(batch, np.ndarray):
        return not (batch.ndim == len(slot.shape) + 1 and len(batch) == 1)
    return hasattr(batch, "__array__")


def _find_bad_sample(slot: Slot, values: Sequence[Any]) -> tuple[int, str] | None:
    """Go over a column that failed, a sample at a time."""
    pool = BufferPool(0)
    batch_is_fixed = bool(slot.shape) and slot.shape[0] >= 0
    loose = dataclasses.replace(slot, shape=())
    first: tuple[int, tuple[int, ...]] | None = None
    for index, value in enumerate(values):
        try:
            if not batch_is_fixed:
                _stack_alone(slot, value, pool)
            rows = _stack_alone(loose, value, pool)
        except Misfit as misfit:
            return index, str(misfit)
        if len(rows):
            first = first or (index, rows.shape[1:])
            if rows.shape[1:] != first[1]:
                return index, (
                    f"found shape {list(rows.shape[1:])}, but sample {first[0]} has shape "
                    f"{list(first[1])}. Pad or resize the samples, or declare a lod_level."
                )
    return None


def _stack_alone(slot: Slot, value: Any, pool: BufferPool) -> NDArray[Any]:
    column = Column(slot)
    return (
        column.stack_sequences([value], pool)[0] if slot.lod_level else column.stack([value], pool)
    )
