"""Reads all the numbers of a text at once, with NumPy and no loop over them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_MOST_DIGITS = 24
_MARGIN = b" " * _MOST_DIGITS  # so that a load which ends at a word never begins before the text
_LAST_BYTES = np.array([2**64 - 2 ** (64 - 8 * count) for count in range(9)], np.uint64)
_POWERS = 10.0 ** np.arange(_MOST_DIGITS + 1)


class Words:
    """The words of some whole lines, and the value of each as an integer and as a float.

    A value is right only where `is_integer` or `is_float` says so. Rarer spellings, such as `nan`,
    are for the caller to read from `word`.
    """

    def __init__(self, lines: bytes) -> None:
        self._text = text = _MARGIN + lines
        self._bytes = characters = np.frombuffer(text, np.uint8)
        self._eights = np.ndarray(len(text) - 7, "<u8", text, strides=(1,))
        blank = characters <= ord(" ")
        edges = np.flatnonzero(blank[1:] != blank[:-1])
        self._starts, self._ends = starts, ends = edges[::2] + 1, edges[1::2] + 1
        # For each line, the index of the word after its last.
        self.line_ends = np.searchsorted(starts, np.flatnonzero(characters == ord("\n")))

        scaled, exponent_at = self._marks(b"eE")
        dotted, point_at = self._marks(b".")
        fraction_ends = _with(ends, scaled, exponent_at)
        whole_ends = _with(fraction_ends, dotted, point_at)
        negative = np.flatnonzero(characters[starts] == ord("-")) if b"-" in text else starts[:0]
        lengths = whole_ends - starts
        lengths[negative] -= 1
        whole, valid = self._digits(whole_ends, lengths)
        valid &= lengths > 0

        self.integers = whole.view(np.int64)  # as in Paddle, an id from 2**63 up wraps round
        floats = whole.astype(np.float64)
        lengths = fraction_ends[dotted] - point_at - 1
        fraction, is_fraction = self._digits(fraction_ends[dotted], lengths)
        floats[dotted] += fraction / _POWERS.take(lengths, mode="clip")
        valid[dotted] &= is_fraction
        with np.errstate(all="ignore"):
            powers, is_exponent = self._powers(exponent_at + 1, ends[scaled])
            floats[scaled] *= powers
            valid[scaled] &= is_exponent
            floats[negative] *= -1
            self.floats = floats.astype(np.float32)
        self.integers[negative] *= -1
        self.is_float, self.is_integer = valid, valid.copy()
        self.is_integer[dotted[fraction != 0]] = self.is_integer[scaled] = False

    def word(self, index: int) -> str:
        return self._text[self._starts[index] : self._ends[index]].decode(errors="replace")

    def _marks(self, marks: bytes) -> tuple[Array, Array]:
        """The words that hold one of these characters, and where in the text it is."""
        found = [np.flatnonzero(self._bytes == mark) for mark in marks if mark in self._text]
        places = np.concatenate([self._starts[:0], *found])
        return np.searchsorted(self._starts, places, "right") - 1, places

    def _powers(self, starts: Array, ends: Array) -> tuple[Array, Array]:
        """Ten to each of the signed exponents there, and which are valid."""
        signs = self._bytes[starts]
        lengths = ends - starts - ((signs == ord("-")) | (signs == ord("+")))
        exponents, valid = self._digits(ends, lengths)
        powers = 10.0 ** np.where(signs == ord("-"), -1.0 * exponents, exponents)
        return powers, valid & (lengths > 0) & (exponents < 200)

    def _digits(self, ends: Array, lengths: Array) -> tuple[Array, Array]:
        """The unsigned numbers that end there, and which of them are digits that fit 64 bits."""
        # Eight characters are one integer. Three products add up its digits in twos, fours and all.
        values = self._eights[ends - 8]
        values ^= np.uint64(0x3030303030303030)
        values &= _LAST_BYTES.take(lengths, mode="clip")
        valid = ((values + np.uint64(0x7676767676767676)) | values) & 0x8080808080808080 == 0
        for width, keep in ((1, 0x00FF00FF00FF00FF), (2, 0x0000FFFF0000FFFF), (4, 0xFFFFFFFF)):
            values *= np.uint64((10**width << 8 * width) + 1)
            values >>= np.uint64(8 * width)
            values &= np.uint64(keep)
        if (long := np.flatnonzero(lengths > 8)).size:
            rest = lengths[long] - 8
            high, is_high = self._digits(ends[long] - 8, np.minimum(rest, _MOST_DIGITS - 8))
            low = values[long]
            valid[long] &= is_high & (rest <= _MOST_DIGITS - 8) & (high <= ~low // 10**8)
            values[long] = high * np.uint64(10**8) + low
        return values, valid


def _with(array: Array, where: Array, values: Array) -> Array:
    if where.size:
        array = array.copy()
        array[where] = values
    return array
