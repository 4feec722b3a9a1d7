"""The columns' types, from a sample of their values. What is not plainly a number stays text."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None")
TRUE, FALSE = ("true", "True", "TRUE"), ("false", "False", "FALSE")
TEXT = np.dtype(str)

_INTEGER = re.compile(r"-?[0-9]+")
_CODE = re.compile(r"0[0-9]+")  # such as a postal one, whose zero a number would lose
_FLOATS = {
    mark: re.compile(
        rf"[-+]?(?:(?:[0-9]++[{mark}]?[0-9]*|[{mark}][0-9]+)(?:e[-+]?[0-9]+)?|inf)", re.I
    )
    for mark in ".,"
}
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")

Values = Counter[str]  # of one column, but for missing ones


def tally(cells: Iterable[str]) -> Values:
    values = Counter(map(str.strip, cells))
    for missing in MISSING:
        del values[missing]
    return values


def infer(values: Values, decimal: str) -> tuple[np.dtype[Any], str | None]:
    """The type, and for text that is mostly numbers, a value that is not one.

    One odd value, or a tenth of them, leaves the type alone: its line is then a bad one.
    """
    numbers = list(filter(_FLOATS[decimal].fullmatch, values))
    fitting = numbers or [value for value in values if value in TRUE + FALSE]
    count = sum(values[value] for value in fitting)
    odd = values.total() - count
    integers = list(filter(_INTEGER.fullmatch, numbers))
    if count <= odd or any(map(_is_code, integers)):
        return TEXT, None
    if len(integers) < len(numbers) and any(int(each) != float(each) for each in integers):
        return TEXT, None  # a float would round it
    if odd > max(values.total() // 10, 1):
        return TEXT, min(values.keys() - fitting) if numbers else None
    return np.dtype(float if len(integers) < len(numbers) else np.int64 if numbers else bool), None


def _is_code(integer: str) -> bool:
    return (
        len(integer) > 20 or not -(1 << 63) <= int(integer) < 1 << 63 or bool(_CODE.match(integer))
    )


def decimal_mark(columns: Mapping[str, Values]) -> str:
    """The one that more values need. Raises ValueError if commas may be marking thousands."""

    def marked(mark: str) -> list[str]:
        floats = (each for each in columns.values() if infer(each, mark)[0].kind == "f")
        values = (value for each in floats for value in each if mark in value)
        return list(filter(_FLOATS[mark].fullmatch, values))

    commas, points = marked(","), marked(".")
    sure = [sum(not _THOUSANDS.fullmatch(value) for value in each) for each in (commas, points)]
    if commas and not any(sure):
        raise ValueError(f"the comma in {commas[0]!r} may mark decimals or thousands")
    return "," if sure[0] > sure[1] else "."
