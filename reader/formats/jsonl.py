"""JSON Lines: one value on each line."""

import json
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from feedline.reader.exact import first_changed
from feedline.reader.formats.lines import read_lines
from feedline.reader.formats.streams import damage

_ONE_DOCUMENT = "it looks like one JSON document, so write each record on a line of its own"


def read_jsonl(
    path: str,
    start: Any,
    columns: Sequence[str] | None,
    types: Mapping[str, np.dtype[Any]],
    encoding: str,
) -> Iterator[tuple[Any, tuple[int, int]]]:
    """Each value, or an error in its place. Blank lines are passed over."""
    parse = json.JSONDecoder().decode
    if not start:
        _refuse_one_document(path, encoding)
    for line, end in read_lines(path, start, encoding):
        record: Any = line
        if isinstance(line, str):
            if not line or line.isspace():
                continue
            try:
                record = parse(line)
                if columns or types:
                    record = _typed(record, columns, types)
            except json.JSONDecodeError as error:
                reason = f"it is not JSON ({error.msg}) at {line[error.pos :][:40]!r}"
                record = damage(path, f"line {end[1]}, column {error.colno}", reason)
            except (ValueError, RecursionError) as error:
                record = damage(path, f"line {end[1]}", error)
        yield record, end


def _refuse_one_document(path: str, encoding: str) -> None:
    """Some of its lines would pass for records, or all of it for one."""
    lines = (str(line).strip() for line, _ in read_lines(path, 0, encoding))
    first = next(filter(None, lines), "")
    is_array = first.startswith("[") and first[1:].lstrip().startswith("{")
    if first in ("[", "{") or (is_array and (first[-1] != "]" or not any(lines))):
        raise damage(path, "line 1", f"it starts with {first[:20]!r}", _ONE_DOCUMENT)


def _typed(record: Any, columns: Sequence[str] | None, types: Mapping[str, np.dtype[Any]]) -> Any:
    if not isinstance(record, dict):
        raise ValueError(f"it is {reprlib.repr(record)}, not an object with columns")
    try:
        record = record if columns is None else {name: record[name] for name in columns}
        for name, dtype in types.items():
            record[name] = _cast(record[name], dtype, name)
    except KeyError as error:
        raise ValueError(f"it has no {error}, only {reprlib.repr(list(record))}") from None
    return record


def _cast(value: Any, dtype: np.dtype[Any], name: str) -> Any:
    """Only a float may be rounded."""
    if value is None:
        return dtype.type("nan") if dtype.kind == "f" else None
    if dtype.kind == "U" and isinstance(value, str):
        return value
    array = np.asarray(value)
    if dtype.kind == "M" and array.dtype.kind == "U":
        return array.astype(dtype)[()]
    numeric = dtype.kind in "biuf" and array.dtype.kind in "biuf"
    if not numeric or (dtype.kind != "f" and first_changed(array, dtype) is not None):
        kind = "text" if dtype.kind == "U" else dtype
        raise ValueError(f"{name!r} is {reprlib.repr(value)}, which is not {kind}")
    return array.astype(dtype)[()]
