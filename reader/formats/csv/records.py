"""Lines to records. Finding their ends here gives every row a position and a line number."""

import re
from collections import deque
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from feedline.reader.formats.lines import MAX_LINE_BYTES, Line
from feedline.reader.formats.streams import damage

_INSIDE = r'(?:[^"]++|"")*+'


class Record(NamedTuple):
    text: str | ValueError
    line: int  # its first
    end: tuple[int, int]


class _Syntax(NamedTuple):
    whole: re.Pattern[str]  # a line on which every quote is closed
    open: re.Pattern[str]  # a line that ends inside quotes
    field: re.Pattern[str]
    space: re.Pattern[str]  # quoted text, or a delimiter and the spaces after it


@cache
def _syntax(delimiter: str) -> _Syntax:
    mark = re.escape(delimiter)
    field = rf'(?:"{_INSIDE}" *|[^"{mark}][^{mark}]*+|)'
    return _Syntax(
        re.compile(rf"(?:{field}{mark})*+{field}"),
        re.compile(rf'(?:{field}{mark})*+"{_INSIDE}'),
        re.compile(rf'(?:"({_INSIDE})" *|([^{mark}]*+)){mark}'),
        re.compile(rf'("[^"]*+"?|{mark})(?:(?<={mark}) +)?'),
    )


def split(text: str, delimiter: str) -> list[str]:
    if '"' not in text:
        return text.split(delimiter)
    found = _syntax(delimiter).field.findall(text + delimiter)
    return [quoted.replace('""', '"') or bare for quoted, bare in found]


def records(
    path: str, lines: Iterator[Line], delimiter: str, spaced: bool = False
) -> Iterator[Record]:
    """Records with no value in them are passed over. A stray quote spoils only its own line.

    If the file is `spaced`, the spaces after each delimiter are dropped.
    """
    syntax, blank = _syntax(delimiter), f'{delimiter} \t\x1a"'
    again: deque[Line] = deque()

    def take() -> Line | None:
        return again.popleft() if again else next(lines, None)

    while line := take():
        text, end = line
        number = end[1]
        if spaced and isinstance(text, str):
            text = syntax.space.sub(r"\1", text)
        if isinstance(text, str) and '"' in text and not syntax.whole.fullmatch(text):
            more, closed = _rest_of_record(text, iter(take, None), syntax)
            if closed:
                text, end = "\n".join([text, *(str(part) for part, _ in more)]), more[-1][1]
            else:
                again.extendleft(reversed(more))
                reason = "a quoted field is not closed, or has a quote in it that is not doubled"
                text = damage(path, f"line {number}", reason)
        if not isinstance(text, str) or text.strip(blank):
            yield Record(text, number, end)


def _rest_of_record(first: str, lines: Iterator[Line], syntax: _Syntax) -> tuple[list[Line], bool]:
    """The lines that were read to find the end of a record, and whether it was found."""
    more: list[Line] = []
    text, length = first, len(first)
    while length <= MAX_LINE_BYTES and syntax.open.fullmatch(text):
        if (line := next(lines, None)) is None:
            break
        more.append(line)
        if not isinstance(line[0], str):
            break
        text, length = f'"{line[0]}', length + len(line[0]) + 1
        if syntax.whole.fullmatch(text):
            return more, True
    return more, False
