"""Sources that read files, one after another."""

import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, starmap
from typing import Any, NamedTuple

from feedline.reader.formats.paths import is_url
from feedline.reader.pipeline import positions
from feedline.reader.pipeline.frames import Frame
from feedline.reader.pipeline.run import Failed, Items, Position, Run
from feedline.reader.pipeline.stage import Stage


class Format(NamedTuple):
    """`read(path, start)` gives each record and the place after it. The first place is 0.

    It yields an error for a bad record, and raises one if the rest of the file is lost.
    """

    method: str
    read: Callable[[str, Any], Iterator[tuple[Any, Any]]]
    describe: str  # the record before a place, whose numbers fill it in
    numbers: int = 1  # in a place
    columnar: bool = False  # a record is a dict of columns, and comes with a place for each row


class Files(Stage):
    """Its position is a file's number and a place in it."""

    remedy = "try list_files() and interleave() with num_parallel_calls"

    def __init__(self, paths: list[str], format: Format) -> None:
        # Asking a server for every size would be slow, and a URL's query may change.
        marks = [
            os.path.basename(p.partition("?")[0]) if is_url(p) else os.stat(p).st_size
            for p in paths
        ]
        super().__init__(f"{format.method}({len(paths)}, {zlib.crc32(repr(marks).encode()):08x})")
        self.title = format.method
        self._paths, self._format, self.columnar = paths, format, format.columnar

    def read(self, run: Run, start: Position) -> Items:
        records = self._records(run, start)
        columnar = self._format.columnar
        return chain.from_iterable(starmap(_rows, records)) if columnar else records

    def read_frames(self, run: Run, start: Position) -> Iterator[Frame]:
        return starmap(_frame, self._records(run, start))

    def _records(self, run: Run, start: Position) -> Items:
        first, place = start or (0, 0)
        for number in range(first, len(self._paths)):
            records = self._format.read(self._paths[number], place)
            try:
                for record, place in records:
                    if isinstance(record, Exception):
                        record = run.fail(record)
                    yield record, (number, place)
            except Exception as error:
                if self._paths[number] not in str(error):
                    error.add_note(f"In {self.title}, reading {self._paths[number]}.")
                # A missing library is no fault of the file's.
                if isinstance(error, ImportError) or isinstance(error.__cause__, ImportError):
                    raise
                yield run.fail(error), (number + 1, 0)
            finally:
                del records  # a traceback would keep the file open
            place = 0

    def check(self, position: Position) -> None:
        number, place = positions.fields(position, 2)
        single = self._format.numbers == 1 or type(place) is int
        for each in [place] if single else positions.fields(place, self._format.numbers):
            positions.number(each, most=0 if single and self._format.numbers > 1 else None)
        positions.number(number, most=len(self._paths) - bool(place))

    def identify(self, run: Run, position: Position) -> str | None:
        number, place = position
        if not place:
            return None
        numbers = [place] if isinstance(place, int) else place
        return f"{self._format.describe.format(*numbers)} of {self._paths[number]}"


def _frame(columns: Any, position: Position) -> Frame:
    number, places = position
    return Frame(columns, len(places), lambda row: (number, places[row]))


def _rows(record: Any, position: Position) -> Iterable[tuple[Any, Position]]:
    return [(record, position)] if type(record) is Failed else _frame(record, position).items()
