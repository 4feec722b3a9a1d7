"""Records to typed rows. A position is that of the line after the row."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from feedline.reader.formats import arrow
from feedline.reader.formats.csv import types
from feedline.reader.formats.csv.layout import Layout, Options, find_layout
from feedline.reader.formats.csv.records import Record, records, split
from feedline.reader.formats.lines import read_lines
from feedline.reader.formats.optional import require
from feedline.reader.formats.streams import SKIP_OR_REPAIR, damage

_BLOCK_CHARACTERS = 1 << 17

Rows = Iterator[tuple[Any, Any]]


class _Schema(NamedTuple):
    types: dict[str, np.dtype[Any]]
    decimal: str


class CsvReader:
    """Each file has its own delimiter and order of columns. All share the first one's types."""

    def __init__(
        self,
        paths: Sequence[str],
        options: Options,
        columns: Sequence[str] | None,
        given: Mapping[str, np.dtype[Any]],
        decimal: str | None,
    ) -> None:
        self._paths, self._options = paths, options
        self._columns, self._given, self._decimal = columns, given, decimal

    def __call__(self, path: str, start: Any) -> Rows:
        """Columns with the position after each row, or an error in one row's place."""
        if (layout := find_layout(path, self._options)) is None:
            return
        self._check_names(path, layout)
        schema = self._schema or self._infer(path, layout)
        if self._columns is None and schema.types.keys() != set(layout.shown):
            reason = f"it has {layout.shown}, and the first file has {list(schema.types)}"
            raise damage(path, "its header", reason, "choose common ones with columns=")
        parser = _Parser(path, layout, schema)
        lines = read_lines(path, start or layout.start, self._options.encoding)
        for block in _blocks(records(path, lines, layout.delimiter, layout.spaced)):
            yield from parser.rows(block)

    @cached_property
    def _schema(self) -> _Schema | None:
        """From the first sound file with rows. Another's error is raised when its turn comes."""
        for path in self._paths:
            try:
                layout = find_layout(path, self._options)
                if layout and any(text for text, _ in layout.sample):
                    self._check_names(path, layout)
                    return self._infer(path, layout)
            except ValueError:
                continue
        return None

    def _check_names(self, path: str, layout: Layout) -> None:
        for name in *(self._columns or ()), *self._given:
            if name not in layout.names:
                raise damage(
                    path, "its header", f"it has no column {name!r}", f"use {layout.names}"
                )

    def _infer(self, path: str, layout: Layout) -> _Schema:
        found = records(path, iter(layout.sample), layout.delimiter, layout.spaced)
        texts = (text for text, _, _ in found if isinstance(text, str) and text != layout.header)
        rows = (split(text, layout.delimiter) for text in texts)
        columns = zip(
            layout.names, *(row for row in rows if len(row) == len(layout.names)), strict=True
        )
        values = {name: types.tally(cells) for name, *cells in columns}
        sample = {name: values[name] for name in self._columns or layout.shown}
        try:
            decimal = self._decimal or (
                "." if layout.delimiter == "," else types.decimal_mark(sample)
            )
        except ValueError as error:
            fix = "pass decimal=',' for decimals, or decimal='.' to keep such columns as text"
            raise damage(path, "its first rows", error, fix) from None
        kinds = {}
        for name in sample:
            kinds[name], odd = types.infer(sample[name], decimal)
            if odd is not None and name not in self._given:
                warnings.warn(
                    f"Column {name!r} of {path} is read as text because of values like {odd!r}, "
                    f"though most are numbers. Say which it is with types={{{name!r}: ...}}.",
                    stacklevel=1,
                )
        kinds.update(self._given)
        return _Schema(kinds, decimal)


def _blocks(found: Iterator[Record]) -> Iterator[list[Record]]:
    block: list[Record] = []
    room = _BLOCK_CHARACTERS
    try:
        for record in found:
            block.append(record)
            room -= len(str(record.text))
            if room <= 0:
                yield block
                block, room = [], _BLOCK_CHARACTERS
    except ValueError:  # the file ends here, and what came before is sound
        yield block
        raise
    yield block


class _Parser:
    def __init__(self, path: str, layout: Layout, schema: _Schema) -> None:
        self._path, self._layout = path, layout
        self._arrow, self._csv = arrow.library(), require("pyarrow.csv", "tables")
        self._parsing = self._csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True)
        self._converting = self._csv.ConvertOptions(
            column_types={
                name: self._arrow.from_numpy_dtype(dtype) for name, dtype in schema.types.items()
            },
            include_columns=list(schema.types),
            null_values=[*types.MISSING, " "],
            true_values=[*types.TRUE, "1"],
            false_values=[*types.FALSE, "0"],
            decimal_point=schema.decimal,
        )

    def rows(self, block: list[Record]) -> Rows:
        """A block with a bad record in it is halved, until that record is alone."""
        if not block:
            return
        table = self._parse(block)
        if not isinstance(table, ValueError):
            yield arrow.columns(table), [record.end for record in block]
        elif len(block) == 1:
            yield table, block[0].end
        else:
            yield from self.rows(block[: len(block) // 2])
            yield from self.rows(block[len(block) // 2 :])

    def _parse(self, block: list[Record]) -> Any:
        """A table, or an error that is worded for a block of one."""
        texts: list[Any] = [record.text for record in block]
        if errors := [text for text in texts if isinstance(text, ValueError)]:
            return errors[0]
        if self._layout.header in texts:
            return self._damage(block, "it repeats the header")
        data = "\n".join([*texts, ""]).encode()
        reading = self._csv.ReadOptions(
            use_threads=False, block_size=len(data) + 1, column_names=self._layout.names
        )
        try:
            stream = self._arrow.BufferReader(data)
            table = self._csv.read_csv(stream, reading, self._parsing, self._converting)
        except self._arrow.ArrowInvalid as error:
            return self._damage(block, str(error))
        if len(table) != len(block):
            return self._damage(block, "it has a carriage return outside quotes")
        return table

    def _damage(self, block: list[Record], reason: str) -> ValueError:
        place, fix = f"line {block[0].line}", SKIP_OR_REPAIR
        if column := re.search(r"column #(\d+)", reason):
            name = self._layout.names[int(column[1])]
            place, fix = (
                f"{place}, column {name!r}",
                f"pass types={{{name!r}: float}} or str, {fix}",
            )
        reason = re.sub(r"^(In CSV column #\d+: |CSV parse error: |Row #\d+: )+", "", reason)
        return damage(self._path, place, reason[:200], fix)
