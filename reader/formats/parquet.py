"""Parquet files, some rows at a time. A position is a count of rows."""

from collections.abc import Iterator, Sequence
from typing import Any

from feedline.reader.formats import arrow, streams
from feedline.reader.formats.optional import require
from feedline.reader.formats.paths import is_url
from feedline.reader.formats.streams import damage

_ROWS_AT_ONCE, _BYTES_AT_ONCE = 1024, 1 << 23


def read_parquet(path: str, start: int, columns: Sequence[str] | None) -> Iterator[tuple[Any, Any]]:
    """Columns with the position after each row. An error stands for the rest of its row group."""
    errors = OSError, ValueError, arrow.library().ArrowException
    # Arrow's own file is read without the GIL.
    with streams.open_file(path) if is_url(path) else arrow.library().OSFile(path) as file:
        try:
            reader = require("pyarrow.parquet", "tables").ParquetFile(
                file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
            )
        except errors as error:
            raise damage(path, "its footer", error) from None
        names, end = reader.schema_arrow.names, 0
        if missing := [name for name in columns or () if name not in names]:
            raise damage(path, "its footer", f"it has no column {missing[0]!r}", f"use {names}")
        for number in range(reader.num_row_groups):
            group = reader.metadata.row_group(number)
            done, end = end, end + group.num_rows
            if end <= start:
                continue
            fitting = _BYTES_AT_ONCE * group.num_rows // max(group.total_byte_size, 1)
            size = min(max(fitting, 1), _ROWS_AT_ONCE)
            try:
                for batch in reader.iter_batches(size, [number], columns, use_threads=False):
                    if after := range(max(done, start) + 1, done + len(batch) + 1):
                        yield arrow.columns(batch[-len(after) :]), after
                    done += len(batch)
                if done != end:
                    raise ValueError("it has another number of rows than the footer says")
            except errors as error:
                yield damage(path, f"rows {done} to {end - 1}, in row group {number}", error), end
        if start > end:
            raise damage(path, f"row {start}", f"it has only {end} rows", "start a new pass")
