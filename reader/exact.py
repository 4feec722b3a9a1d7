"""Finds the values that a conversion would change. NumPy rounds them without a word."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FLOAT64 = np.dtype(np.float64)
_WHOLE_FLOAT64 = 2.0**53  # every integer below this is a float64


class RoundingError(ValueError):
    """An integer would lose its last bits."""


def first_changed(array: NDArray[Any], dtype: np.dtype[Any]) -> int | None:
    """The flat position of the first value that `dtype` cannot hold exactly, if there is one."""
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
        # A comparison of int64 with floats rounds, and a round trip hides a wrapped sign.
        same = (cast == array) & (cast.astype(array.dtype) == array)
    if dtype.kind == "f":
        same |= np.isnan(array)
    return None if same.all() else int(same.argmin())


def check_integers_kept(values: Any, array: NDArray[Any]) -> None:
    """Raise RoundingError if making `array` of a list or a DataFrame has rounded an integer.

    One float among the values turns them all into float64.
    """
    if array.dtype != np.float64 or isinstance(values, np.ndarray | np.generic | float):
        return
    large = np.abs(array) >= _WHOLE_FLOAT64
    if not large.any():
        return
    if hasattr(values, "loc"):  # pandas would merge its columns first
        values = values.astype(object)
    for given, rounded in zip(np.array(values, object)[large], array[large].tolist(), strict=True):
        if isinstance(given, int | np.integer) and int(given) != rounded:
            raise _rounded(int(given))


def check_arrays_kept(arrays: Iterable[Any], dtype: np.dtype[Any]) -> None:
    """Raise RoundingError if joining `arrays` as `dtype` rounds an integer."""
    if dtype.char not in "dD":  # NumPy makes float64 or complex128 of int64 with another kind
        return
    for array in map(np.asarray, arrays):
        if array.dtype.kind in "iu" and (at := first_changed(array, _FLOAT64)) is not None:
            raise _rounded(array.item(at))


def _rounded(integer: int) -> RoundingError:
    return RoundingError(
        f"The integer {integer} would become {float(integer):.0f} in one array with floats. Keep "
        "the integers in an array or a component of their own, or convert them to floats."
    )
