"""Turns a file's lines into samples. Each step handles one slot of many lines."""

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from feedline.reader.feeding.slots import Slot
from feedline.reader.slotfiles.pipe import Command, CutShort, read_lines
from feedline.reader.slotfiles.samples import Array, Ragged, Samples, spans
from feedline.reader.slotfiles.words import Words


class Layout(NamedTuple):
    slots: Sequence[Slot]
    labels: int = 0  # leading fields of one word, such as a sample's id, which are passed over


class _Malformed(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


def read_file(path: str, command: Command | None, layout: Layout) -> Generator[Samples, None, None]:
    """The file's samples, some at a time. Those before a malformed line come before its error."""

    def place(line: int) -> str:
        return f"{path}, line {line + 1}" + (
            f" of the output of `{command.text}`" if command else ""
        )

    lines_before = 0
    try:
        with closing(read_lines(path, command)) as chunks:
            for words in map(Words, chunks):
                yield from _sound_lines(words, layout)
                lines_before += len(words.line_ends)
    except _Malformed as error:
        raise ValueError(f"{place(lines_before + error.line)}: {error}") from None
    except CutShort as error:
        raise RuntimeError(f"{place(lines_before)}: {error}") from None


def _sound_lines(words: Words, layout: Layout) -> Iterator[Samples]:
    ends = words.line_ends
    starts = np.concatenate([[0], ends[:-1]])
    lines, first_error = np.flatnonzero(ends > starts), None
    while lines.size:
        try:
            samples = _parse(words, starts[lines], ends[lines], layout)
        except _Malformed as error:  # an earlier line may yet be wrong in another way
            first_error, lines = _Malformed(lines[error.line], str(error)), lines[: error.line]
        else:
            yield samples
            break
    if first_error:
        raise first_error


def _parse(words: Words, starts: Array, ends: Array, layout: Layout) -> Samples:
    slots = layout.slots
    # With a row for each slot and a column for each line: where the count is, and what it says.
    at, counts = np.empty((2, len(slots), len(starts)), np.int64)
    place = starts + 2 * layout.labels
    for row in range(len(slots)):
        at[row] = place
        place += words.plain.take(place, mode="clip", out=counts[row])
        place += 1
    _check_counts(words, at, counts, ends, slots)

    samples: dict[int, Ragged] = {}
    for dtype in {slot.dtype for slot in slots}:
        rows = [row for row, slot in enumerate(slots) if slot.dtype == dtype]
        indices, offsets = spans(at[rows].ravel() + 1, counts[rows].ravel())
        all_rows = Ragged(_values(words, indices, offsets, [slots[row] for row in rows]), offsets)
        for index, row in enumerate(rows):
            samples[row] = all_rows.cut(index * len(starts), (index + 1) * len(starts))
    if (place < ends).any():
        slots[-1].warn_once(
            "surplus",
            "is the dataset's last, but a line goes on after it. As in Fluid, the rest is ignored.",
        )
    return [samples[row] for row in range(len(slots))]


def _check_counts(
    words: Words, at: Array, counts: Array, ends: Array, slots: Sequence[Slot]
) -> None:
    left = ends - 1 - at
    fits = (counts > 0) & (counts <= left)
    widths = [math.prod(slot.shape[1:]) for slot in slots]
    for row, width in enumerate(widths):
        if width > 1:
            fits[row] &= counts[row] % width == 0
    if fits.all():
        return
    line, row = divmod(int(fits.T.argmin()), len(slots))
    count, spare = counts[row, line], left[row, line]
    if spare < 0:
        problem = "is missing. A line has a count and the values for each variable of set_use_var"
    elif count <= 0:
        problem = f"must begin with a count of 1 or more, not {words.word(at[row, line])[:40]!r}"
    elif count > spare:
        problem = f"has a count of {count}, but the line ends after {spare} more"
    else:
        problem = f"has {count} values, and needs {widths[row]}. Declare the shape that it has"
    raise _Malformed(line, f"slot {slots[row]} {problem}.")


def _values(words: Words, indices: Array, offsets: Array, slots: Sequence[Slot]) -> Array:
    """The values of slots of one dtype: first all lines of one slot, then those of the next."""
    is_float = slots[0].dtype.kind == "f"
    values, known = (words.floats if is_float else words.integers)(indices)
    for index in np.flatnonzero(~known):
        word = words.word(indices[index])
        try:
            with np.errstate(over="ignore"):
                values[index] = float(word) if is_float else int(word)
        except (ValueError, OverflowError):
            lines = (len(offsets) - 1) // len(slots)
            row, line = divmod(int(np.searchsorted(offsets, index, "right")) - 1, lines)
            problem = f"slot {slots[row]} cannot hold {word[:40]!r}. Fix or filter that line."
            raise _Malformed(line, problem) from None
    return values
