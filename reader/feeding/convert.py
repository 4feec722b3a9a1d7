"""Checked conversion to a slot's dtype and shape: Fluid's results, without its silent damage."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.reader.exact import RoundingError, check_integers_kept, first_changed
from feedline.reader.feeding.slots import LoD, Misfit, Shape, Slot


def to_slot(slot: Slot, value: object) -> NDArray[Any]:
    """A whole batch as a C-contiguous array that fits `slot`. It may share `value`'s memory."""
    try:
        array = to_numbers(slot, value)
        if isinstance(value, np.ndarray):
            check_not_rounded(slot, array)
        array = np.asarray(array, slot.dtype, order="C")
        shape = fit_shape(slot, array.shape, from_samples=False)
    except Misfit as misfit:
        where = "" if misfit.row is None else f" in row {misfit.row}"
        raise ValueError(f"Slot {slot} cannot take the value{where}: {misfit}") from None
    return array if shape == array.shape else array.reshape(shape)


def to_numbers(slot: Slot, value: object) -> NDArray[Any]:
    """`value` as an array that is safe to cast to the slot's dtype."""
    try:
        array = np.asarray(value)
        if array.dtype == slot.dtype:
            return array
        if array.dtype.kind == "O":
            array = np.array(array.tolist())
    except ValueError:
        raise Misfit(
            "found nested sequences of different lengths. Pad them, or declare a lod_level."
        ) from None
    except TypeError as error:
        raise Misfit(f"found a {type(value).__name__} that NumPy cannot read: {error}") from None
    if array.dtype.kind not in "biuf":
        return _parse(slot, array)
    if slot.dtype.kind != "f" and array.size and not np.can_cast(array.dtype, slot.dtype):
        _check_integers(slot, array)
        try:
            check_integers_kept(value, array)
        except RoundingError as error:
            raise Misfit(f"found integers among floats. {error}") from None
    return array


def check_not_rounded(slot: Slot, array: NDArray[Any]) -> None:
    """Fluid never casts a ready-made array, so a float slot must hold its integers exactly."""
    if slot.dtype.kind != "f" or array.dtype.kind not in "iu" or not array.size:
        return
    largest = max(int(array.max()), -int(array.min())) if array.itemsize > 1 else 0
    if (
        largest >> np.finfo(slot.dtype).nmant
        and (at := first_changed(array, slot.dtype)) is not None
    ):
        raise _unfit_value(slot, array, at, "Declare an integer dtype, or round it with astype.")


def _parse(slot: Slot, array: NDArray[Any]) -> NDArray[Any]:
    """Fluid scripts often pass on the strings that they split from a line of text."""
    kind = float if slot.dtype.kind == "f" else int
    numbers = []
    for index, item in enumerate(array.ravel().tolist()):
        try:
            number = kind(item)
            numbers.append(slot.dtype.type(number))
        except (TypeError, ValueError, OverflowError):
            raise _unfit_value(slot, array, index) from None
    return np.array(numbers, slot.dtype).reshape(array.shape)


def _check_integers(slot: Slot, array: NDArray[Any]) -> None:
    whole = np.trunc(array, dtype=np.float64) if array.dtype.kind == "f" else array
    if slot.dtype.kind == "b":
        fits = np.isfinite(whole)
    else:
        limits = np.iinfo(slot.dtype)
        fits = (whole >= limits.min) & (whole < limits.max + 1)  # max itself rounds up as a float
    if not fits.all():
        raise _unfit_value(slot, array, int(fits.argmin()))
    if whole is not array and slot.dtype.kind != "b" and (cut := whole != array).any():
        slot.warn_once(
            "fraction",
            f"was given {array.flat[cut.argmax()]}, which is cut to a whole number. Round it in "
            "the source, or declare a float dtype.",
        )


def _unfit_value(
    slot: Slot, array: NDArray[Any], index: int, fix: str = "Fix or filter it in the source."
) -> Misfit:
    row = int(np.unravel_index(index, array.shape)[0]) if array.ndim else None
    found = "NaN" if array.item(index) != array.item(index) else repr(array.item(index))
    return Misfit(f"found {found}, which {slot.dtype} cannot hold. {fix}", row)


def _matches(declared: Shape, found: Shape) -> bool:
    if len(declared) != len(found):
        return False
    return all(want == got or want < 0 for want, got in zip(declared, found, strict=True))


def fit_shape(slot: Slot, found: Shape, from_samples: bool) -> Shape:
    """The shape that a batch of shape `found` takes. As in Fluid, only another rank is reshaped."""
    declared = slot.shape
    if from_samples and slot.may_omit_batch and math.prod(found[1:]) == math.prod(declared):
        return found if len(found) == len(declared) + 1 else (found[0], *declared)
    if not declared or _matches(declared, found):
        return found
    can_reshape = len(found) != len(declared) and sum(size < 0 for size in declared) <= 1
    if can_reshape and (shape := _resolve(declared, math.prod(found))):
        if declared[0] >= 0 or not found or shape[0] == found[0]:
            return shape
        if from_samples and _samples_are_stacks(slot, found):
            return shape
    if not slot.strict and not (can_reshape and from_samples):
        slot.warn_once("shape", f"was given shape {list(found)}, which is passed on as it is.")
        return found
    what = "a batch"
    if from_samples and declared[0] < 0:
        what, declared, found = "items" if slot.lod_level else "a sample", declared[1:], found[1:]
    raise Misfit(
        f"expected {what} of shape {list(declared)}, found shape {list(found)}. "
        "Reshape the data, or declare the shape that it has."
    )


def _resolve(declared: Shape, total: int) -> Shape | None:
    """`declared` with its unknown size chosen to hold `total` values, if there is such a size."""
    known = math.prod(size for size in declared if size >= 0)
    shape = tuple(total // max(known, 1) if size < 0 else size for size in declared)
    return shape if known and math.prod(shape) == total else None


def _samples_are_stacks(slot: Slot, found: Shape) -> bool:
    """A sample may hold several rows of its slot, but a row never spans samples."""
    row = slot.shape[1:]
    if slot.lod_level or math.prod(found[1:]) % math.prod(row):
        return False
    return not slot.strict or found[len(found) - len(row) :] == row


def lod_of(slot: Slot, value: Any, rows: int) -> LoD:
    """The offsets that `value` carries if it is a LoDTensor, checked against its `rows`."""
    lod: LoD = tuple(map(tuple, value.lod())) if hasattr(value, "lod") else ()
    if slot.strict and slot.lod_level and len(lod) != slot.lod_level:
        slot.warn_once(
            "lod",
            f"was given {len(lod)} levels of sequence lengths. For sequence layers, give it a "
            "tensor from fluid.create_lod_tensor, or feed the reader with samples.",
        )
    for offsets in reversed(lod):
        if offsets[:1] != (0,) or offsets[-1] != rows or sorted(offsets) != list(offsets):
            raise Misfit(f"found offsets {list(offsets)}, which must rise from 0 to {rows}.")
        rows = len(offsets) - 1
    return lod
