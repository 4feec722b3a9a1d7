"""Turns a file's lines into samples. Each step handles one slot of many lines."""

import math
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from feedline.reader.feeding.slots import Slot
from feedline.reader.slotfiles.pipe import Command, read_lines
from feedline.reader.slotfiles.samples import Array, Ragged, Samples, spans
from feedline.reader.slotfiles.words import Words


class Layout(NamedTuple):
    slots: Sequence[Slot]
    labels: int = 0  # leading fields of one word, such as a sample's id, which are passed over


class _Malformed(Exception):
    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def read_file(path: str, command: Command | None, layout: Layout) -> Generator[Samples, None, None]:
    """The file's samples, some at a time. Those before a malformed line come before its error."""
    lines_before = 0
    with closing(read_lines(path, command)) as chunks:
        for chunk in chunks:
            words = Words(chunk)
            ends = words.line_ends
            starts = np.concatenate([[0], ends[:-1]])
            lines = np.flatnonzero(ends > starts)
            error = None
            while lines.size:
                try:
                    samples = _parse(words, starts[lines], ends[lines], layout)
                except _Malformed as malformed:  # a later slot may be wrong on an earlier line
                    where = f"line {lines_before + lines[malformed.row] + 1}"
                    made_by = f" of the output of `{command.text}`" if command else ""
                    error = ValueError(f"{path}, {where}{made_by}: {malformed}")
                    lines = lines[: malformed.row]
                else:
                    yield samples
                    break
            if error:
                raise error
            lines_before += len(ends)


def _parse(words: Words, at: Array, ends: Array, layout: Layout) -> Samples:
    samples = []
    at = at + 2 * layout.labels
    for slot in layout.slots:
        counts = _counts(words, at, ends, slot)
        indices, offsets = spans(at + 1, counts)
        samples.append(Ragged(_values(words, indices, offsets, slot), offsets))
        at = at + counts + 1
    if (at < ends).any():
        slot.warn_once(
            "surplus",
            "is the dataset's last, but a line goes on after it. As in Fluid, the rest is ignored.",
        )
    return samples


def _counts(words: Words, at: Array, ends: Array, slot: Slot) -> Array:
    counts: Array = words.integers.take(at, mode="clip")
    left = ends - at - 1
    is_count = words.is_integer.take(at, mode="clip") & (counts > 0)
    fits = is_count & (counts <= left)
    if (width := math.prod(slot.shape[1:])) > 1:
        fits &= counts % width == 0
    if fits.all():
        return counts
    row = int(fits.argmin())
    if left[row] < 0:
        problem = "is missing. A line has a count and the values for each variable of set_use_var"
    elif not is_count[row]:
        problem = f"must begin with a count of 1 or more, not {words.word(at[row])[:40]!r}"
    elif counts[row] > left[row]:
        problem = f"has a count of {counts[row]}, but the line ends after {left[row]} more"
    else:
        problem = f"has {counts[row]} values, and needs {width}. Declare the shape that it has"
    raise _Malformed(row, f"slot {slot} {problem}.")


def _values(words: Words, indices: Array, offsets: Array, slot: Slot) -> Array:
    is_float = slot.dtype.kind == "f"
    values: Array = (words.floats if is_float else words.integers)[indices]
    known = (words.is_float if is_float else words.is_integer)[indices]
    for index in () if known.all() else np.flatnonzero(~known):
        word = words.word(indices[index])
        try:
            with np.errstate(over="ignore"):
                values[index] = float(word) if is_float else int(word)
        except (ValueError, OverflowError):
            row = int(np.searchsorted(offsets, index, "right")) - 1
            problem = f"slot {slot} cannot hold {word[:40]!r}. Fix or filter that line."
            raise _Malformed(row, problem) from None
    return values
