"""Reads the numbers of a text with NumPy, many at once.

Every character that is no digit ends a run of digits, which may be empty. All runs become
integers together. A word is one run, or several with a sign, a point or an `e` between them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_MOST_DIGITS = 24
_POWERS = 10.0 ** np.arange(_MOST_DIGITS + 1)


class Words:
    """The words of some whole lines.

    `integers` and `floats` also tell which words they could read. Rarer spellings, such as `nan`,
    are for the caller to read from `word`.
    """

    def __init__(self, lines: bytes) -> None:
        self._text = text = lines + bytes(8)  # so that eight bytes can be loaded from anywhere
        characters = np.frombuffer(text, np.uint8, len(lines))
        self._ends = ends = np.flatnonzero(characters - ord("0") > 9)
        self._marks = marks = characters.take(ends)  # what ends each run
        self._lengths = lengths = ends.copy()
        lengths[1:] -= ends[:-1]
        lengths[1:] -= 1
        self._values, self._fits = _runs(text, ends, lengths)

        blank = marks <= ord(" ")
        begins_word = (lengths > 0) | ~blank
        begins_word[1:] &= blank[:-1]
        self._first_runs = np.flatnonzero(begins_word)
        # For each line, the index of the word after its last.
        newlines = np.flatnonzero(marks == ord("\n"))
        self.line_ends = np.searchsorted(self._first_runs, newlines, "right")
        # Each word's value if it is only digits, and else 0. From 2**63 up, they wrap as in Paddle.
        self.plain: Array = (self._values.view(np.int64) * (blank & self._fits))[self._first_runs]

    def word(self, index: int) -> str:
        run = self._first_runs[index]
        last = run
        while self._marks[last] > ord(" "):
            last += 1
        start = self._ends[run] - self._lengths[run]
        return self._text[start : self._ends[last]].decode(errors="replace")

    def integers(self, words: Array) -> tuple[Array, Array]:
        """These words as int64. One with a fraction of zero counts."""
        values, valid = self.plain.take(words), np.ones(len(words), bool)
        if (others := np.flatnonzero(values == 0)).size:
            run, negative = self._after(self._first_runs[words[others]], "-")
            whole = self._values[run].view(np.int64)
            values[others] = np.where(negative, -whole, whole)
            is_whole = self._is_number(run)
            run, dotted = self._after(run, ".", needs_empty=False)
            is_whole &= ~dotted | (self._values[run] == 0) & self._fits[run]
            valid[others] = is_whole & (self._marks[run] <= ord(" "))
        return values, valid

    def floats(self, words: Array) -> tuple[Array, Array]:
        """These words as float32."""
        run, negative = self._after(self._first_runs.take(words), "-")
        values, valid = self._values.take(run).astype(np.float64), self._is_number(run)
        run, dotted = self._after(run, ".", needs_empty=False)
        fraction = self._values.take(run) * dotted
        values += fraction / _POWERS.take(self._lengths.take(run), mode="clip")
        valid &= self._fits.take(run)
        marks = self._marks.take(run)
        with np.errstate(over="ignore", invalid="ignore"):
            if (scaled := np.flatnonzero(marks | 0x20 == ord("e"))).size:
                run, smaller = self._after(run[scaled] + 1, "-")
                run, larger = self._after(run, "+")
                exponents = self._values[run].astype(np.float64)
                values[scaled] *= 10.0 ** np.where(smaller, -exponents, exponents)
                valid[scaled] &= self._is_number(run) & (exponents < 200) & ~(smaller & larger)
                marks[scaled] = self._marks[run]
            np.negative(values, out=values, where=negative)
            return values.astype(np.float32), valid & (marks <= ord(" "))

    def _after(self, runs: Array, mark: str, needs_empty: bool = True) -> tuple[Array, Array]:
        """Move on from the runs that end with `mark`, and tell which they are."""
        found = self._marks.take(runs) == ord(mark)
        if needs_empty and found.any():
            found &= self._lengths.take(runs) == 0
        return runs + found, found

    def _is_number(self, runs: Array) -> Array:
        is_number: Array = (self._lengths.take(runs) > 0) & self._fits.take(runs)
        return is_number


def _runs(text: bytes, ends: Array, lengths: Array) -> tuple[Array, Array]:
    """The uint64 values of the digits before `ends`, and which of them fit."""
    eights = np.ndarray(len(text) - 7, "<u8", text, strides=(1,)).copy()  # from each byte on
    values, fits = _last_eight(eights, ends, lengths), np.ones(len(ends), bool)
    if (long := np.flatnonzero(lengths > 8)).size:
        ends, lengths = ends.take(long) - 8, lengths.take(long) - 8
        top = _last_eight(eights, ends - 8, np.maximum(lengths - 8, 0))
        high, low = top * 10**8 + _last_eight(eights, ends, lengths), values.take(long)
        values[long] = high * 10**8 + low
        fits[long] = (lengths <= _MOST_DIGITS - 8) & (high <= ~low // 10**8)
    return values, fits


def _last_eight(eights: Array, ends: Array, lengths: Array) -> Array:
    """Eight characters are one integer, and three products add its digits up."""
    counts = np.minimum(lengths, 8)
    values: Array = eights.take(ends - counts, mode="clip")
    counts *= -8
    counts += 64
    values <<= counts.view(np.uint64)
    for width, keep in ((1, 0x0F0F0F0F0F0F0F0F), (2, 0x00FF00FF00FF00FF), (4, 0x0000FFFF0000FFFF)):
        values &= keep
        values *= (10**width << 8 * width) + 1
        values >>= 8 * width
    return values
