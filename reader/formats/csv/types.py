"""The columns' types, from a sample of their values. What is not plainly a number stays text."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None")
TEXT = np.dtype(str)

_BOOLEANS = {"true", "True", "TRUE", "false", "False", "FALSE"}
_WHOLE = r"(?:0|[1-9][0-9]*)"  # a leading zero marks a code, such as a postal one
_INTEGER = re.compile(rf"-?{_WHOLE}")
_FLOATS = {
    mark: re.compile(
        rf"[-+]?(?:(?:{_WHOLE}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[-+]?[0-9]+)?|inf)", re.I
    )
    for mark in ".,"
}
_THOUSANDS = re.compile(r"[-+]?(?:[1-9][0-9]{0,2},[0-9]{3}|[0-9]+)")

Sample = Mapping[str, Collection[str]]  # each column's distinct values, but for missing ones


def infer(values: Collection[str], decimal: str) -> np.dtype[Any]:
    if not values:
        return TEXT
    if _BOOLEANS.issuperset(values):
        return np.dtype(bool)
    if all(map(_INTEGER.fullmatch, values)):
        fits = all(len(value) < 21 and -(1 << 63) <= int(value) < 1 << 63 for value in values)
        return np.dtype(np.int64) if fits else TEXT
    return np.dtype(np.float64) if all(map(_FLOATS[decimal].fullmatch, values)) else TEXT


def decimal_mark(sample: Sample) -> str:
    """The one that makes numbers of more columns. Raises ValueError if commas may be either."""

    def floats(mark: str) -> list[str]:
        return [name for name, values in sample.items() if infer(values, mark).kind == "f"]

    commas, points = set(floats(",")), set(floats("."))
    if len(commas) <= len(points):
        return "."
    unclear = sorted(commas - points)
    if all(_THOUSANDS.fullmatch(value) for name in unclear for value in sample[name]):
        example = min(value for value in sample[unclear[0]] if "," in value)
        raise ValueError(f"the comma in {example!r} may mark decimals or thousands")
    return ","
