"""One slot's values from every sample, copied once into one array."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import accumulate, chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.reader.engine.buffers import BufferPool
from feedline.reader.feeding.convert import check_not_rounded, fit_shape, to_numbers
from feedline.reader.feeding.slots import LoD, Misfit, Slot

_SHAPES_KEPT = 64
_join = bytearray().join


def _own_copy(array: NDArray[Any], dtype: np.dtype[Any], pool: BufferPool) -> NDArray[Any]:
    if array.size * dtype.itemsize >= pool.min_bytes:
        out = pool.empty(array.shape, dtype)
        np.copyto(out, array, casting="unsafe")
        return out
    if array.dtype == dtype and array.flags.c_contiguous:
        return np.ndarray(array.shape, dtype, _join([array.data]))  # keeps the GIL: see Column
    return array.astype(dtype, order="C")


class Column:
    """Stacks the values of one slot.

    NumPy releases the GIL for any copy of more than 500 numbers, and handing the GIL to the
    training thread and back costs far more than copying a small sample. So small batches are
    joined as bytes, which keeps it, and large ones are copied by NumPy, which lets the step run.
    """

    def __init__(self, slot: Slot) -> None:
        self.slot = slot
        self._casting: Any = "same_kind" if slot.dtype.kind == "f" else "safe"
        self._fit = lru_cache(_SHAPES_KEPT)(partial(fit_shape, slot, from_samples=True))
        self._fit_whole = lru_cache(_SHAPES_KEPT)(partial(fit_shape, slot, from_samples=False))

    def copy(self, value: object, pool: BufferPool, fit: bool) -> NDArray[Any]:
        """A whole batch, which its source is then free to overwrite."""
        array = to_numbers(self.slot, value)
        if not fit:
            return _own_copy(array, array.dtype.newbyteorder("="), pool)
        check_not_rounded(self.slot, array)
        shape = self._fit_whole(array.shape)
        return _own_copy(array, self.slot.dtype, pool).reshape(shape)

    def stack(self, rows: Sequence[Any], pool: BufferPool) -> NDArray[Any]:
        if type(rows[0]) is np.ndarray:
            try:
                return self._stack_arrays(rows, pool)
            except (AttributeError, TypeError):
                pass  # not all are arrays that cast safely, so their values need a look
        dtype = self.slot.dtype
        array = to_numbers(self.slot, rows)
        if array.dtype is not dtype or array.nbytes >= pool.min_bytes or not array.flags.carray:
            array = _own_copy(array, dtype, pool)
        return array.reshape(self._fit(array.shape))

    def stack_sequences(self, values: Sequence[Any], pool: BufferPool) -> tuple[NDArray[Any], LoD]:
        """Concatenate nested sequences. Their lengths become the offsets."""
        lod = []
        for level in range(self.slot.lod_level):
            if level:
                values = list(chain.from_iterable(values))
            try:
                lod.append(tuple(accumulate(map(len, values), initial=0)))
            except TypeError:
                raise Misfit(
                    f"found a single value where level {level + 1} needs a sequence."
                ) from None
        return self._concatenate([each for each in values if len(each)], pool), tuple(lod)

    def _concatenate(self, sequences: list[Any], pool: BufferPool) -> NDArray[Any]:
        if not sequences:
            return np.empty([0, *(max(size, 0) for size in self.slot.shape[1:])], self.slot.dtype)
        if all(type(each) is np.ndarray for each in sequences):
            try:
                out = pool.empty(
                    (sum(map(len, sequences)), *sequences[0].shape[1:]), self.slot.dtype
                )
                np.concatenate(sequences, out=out, casting=self._casting)
            except (TypeError, ValueError):
                pass  # row by row finds out what is wrong, if anything is
            else:
                return out.reshape(self._fit(out.shape))
        return self.stack(list(chain.from_iterable(sequences)), pool)

    def _stack_arrays(self, rows: Sequence[Any], pool: BufferPool) -> NDArray[Any]:
        dtype, row_shape = self.slot.dtype, rows[0].shape
        joinable = rows[0].nbytes * len(rows) < pool.min_bytes
        for row in rows:
            if row.shape != row_shape:
                raise Misfit("found samples of different shapes.")
            if row.dtype is not dtype and row.dtype != dtype:
                joinable = False
        shape = self._fit((len(rows), *row_shape))
        if joinable:
            try:
                return np.ndarray(shape, dtype, _join(rows))
            except TypeError:
                pass  # a row is not contiguous
        out = pool.empty(shape, dtype)
        if row_shape:
            flat = out.reshape(len(rows) * row_shape[0], *row_shape[1:])
            np.concatenate(rows, out=flat, casting=self._casting)
        else:
            np.concatenate(rows, axis=None, out=out.reshape(-1), casting=self._casting)
        return out
