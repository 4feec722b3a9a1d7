"""What the top of a file says about it: the delimiter, the columns' names and where rows begin."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from feedline.reader.formats.csv.records import records, split
from feedline.reader.formats.lines import Line, read_lines
from feedline.reader.formats.streams import damage

DELIMITERS = "\t;|,"  # commas come last, as they are also part of numbers and prose

_SAMPLE_LINES, _SAMPLE_BYTES = 10_000, 1 << 20
_ROWS_COMPARED = 100
_NUMBER = re.compile(r" *[-+]?[\d.,]*\d([eE][-+]?\d+)? *")


@dataclass(frozen=True)
class Options:
    names: Sequence[str] | None = None
    header: bool | None = None
    delimiter: str | None = None
    skip_rows: int = 0
    encoding: str = "utf-8"


class Layout(NamedTuple):
    delimiter: str
    spaced: bool  # each delimiter in the header has a space after it
    names: list[str]
    shown: list[str]  # without the empty columns that trailing delimiters make
    header: str | None  # as it is written
    start: tuple[int, int]  # of the first row
    sample: list[Line]  # the lines from there


def find_layout(path: str, options: Options) -> Layout | None:
    """None for a file with nothing in it."""
    lines, skipped, choices = _top(path, options), options.skip_rows, options.delimiter
    if lines[skipped:] and (stated := re.fullmatch(r'"?sep=(.)"?', str(lines[skipped][0]))):
        skipped, choices = skipped + 1, choices or stated[1]  # Excel's way to say it
    readings = [_Reading(path, lines[skipped:], each) for each in choices or DELIMITERS]
    best = max(readings, key=lambda reading: reading.score)
    if not any(best.score):
        best = readings[-1]
    if best.first is None:
        return None
    if isinstance(best.first.text, ValueError):
        raise best.first.text
    fields = [field.strip() for field in split(best.first.text, best.delimiter)]
    has_header = options.names is None if options.header is None else options.header
    if has_header:
        _check_header(path, best, fields, options.header is None)
        skipped = best.first.end[1]
    names = options.names or (fields if has_header else [""] * best.width)
    count = len(names)
    while (
        count > 1
        and not names[count - 1]
        and not any("".join(row[count - 1 :]).strip() for row in best.rows.values())
    ):
        count -= 1
    names = [name or f"column_{number}" for number, name in enumerate(names)]
    if twice := [name for name, times in Counter(names).items() if times > 1]:
        reason, fix = f"two columns are named {twice[0]!r}", "pass header=True and names="
        raise damage(path, f"line {best.first.line}", reason, fix)
    start = lines[skipped - 1][1] if skipped else (0, 0)
    header = best.first.text if has_header else None
    spaced = 0 < (header or "").count(best.delimiter) == (header or "").count(f"{best.delimiter} ")
    return Layout(best.delimiter, spaced, names, names[:count], header, start, lines[skipped:])


def _top(path: str, options: Options) -> list[Line]:
    lines: list[Line] = []
    try:
        for line in read_lines(path, 0, options.encoding):
            lines.append(line)
            count = len(lines) - options.skip_rows
            if count >= _SAMPLE_LINES or (count > _ROWS_COMPARED and line[1][0] > _SAMPLE_BYTES):
                break
    except ValueError:
        if not lines[options.skip_rows :]:  # else it comes again, after the rows before it
            raise
    return lines


class _Reading:
    """The first records of a file, if `delimiter` is the one."""

    def __init__(self, path: str, lines: list[Line], delimiter: str) -> None:
        self.delimiter = delimiter
        found = list(islice(records(path, iter(lines), delimiter), _ROWS_COMPARED))
        self.first = found[0] if found else None
        self.rows = {
            each.line: split(each.text, delimiter) for each in found if isinstance(each.text, str)
        }
        first_width = len(self.rows.get(found[0].line, [""])) if found else 1
        width, count = (Counter(map(len, self.rows.values())).most_common(1) or [(0, 0)])[0]
        agreed = width > 1 and count > len(found) / 2
        self.width = width if agreed else first_width
        # Best is a first line that splits as most do, then most lines alone, then the first alone.
        self.score = (
            agreed and width == first_width,
            agreed * count / max(len(found), 1),
            first_width - 1,
        )


def _check_header(path: str, reading: _Reading, fields: list[str], guessed: bool) -> None:
    place = f"line {min(reading.rows)}"
    alone = bool(fields[0]) and not any(fields[1:])
    if len(fields) != reading.width or (guessed and alone and reading.width > 1):
        full = (
            line
            for line, row in reading.rows.items()
            if len(row) == reading.width and sum(map(bool, row)) > reading.width // 2
        )
        reason = (
            f"{reading.delimiter.join(fields)[:60]!r} does not name the {reading.width} columns "
            f"that most lines have between {reading.delimiter!r}"
        )
        title = f"if it is a title, pass skip_rows={next(full, 2) - 1}"
        raise damage(path, place, reason, f"{title}. Else pass delimiter=, or names=")
    counts_up = [field for field in fields if field] == list(
        map(str, range(sum(map(bool, fields))))
    )
    if guessed and not counts_up and all(_NUMBER.fullmatch(field) for field in fields if field):
        fix = "pass names= or header=False, or header=True if these are the names"
        raise damage(path, place, "it holds numbers, where a header would have names", fix)
