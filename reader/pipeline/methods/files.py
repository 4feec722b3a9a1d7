"""Pipelines that start from files.

Paths may be several, and each may be an fsspec URL or a pattern with `*` or `{000..099}`.
"""

import codecs
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from feedline.reader.formats import arrow, folders, tfrecord
from feedline.reader.formats.csv.layout import Options
from feedline.reader.formats.csv.reader import CsvReader
from feedline.reader.formats.jsonl import read_jsonl
from feedline.reader.formats.lines import read_lines
from feedline.reader.formats.parquet import read_parquet
from feedline.reader.formats.paths import Path, match_files, named_files
from feedline.reader.formats.tar import read_tar
from feedline.reader.pipeline import arguments
from feedline.reader.pipeline.indexed.tables import Slices
from feedline.reader.pipeline.parallel.pools import Workers
from feedline.reader.pipeline.recipe import Recipe
from feedline.reader.pipeline.run import Randomness
from feedline.reader.pipeline.sizes import ENDLESS
from feedline.reader.pipeline.stage import Stage
from feedline.reader.pipeline.stages import shuffling
from feedline.reader.pipeline.stages.files import Files, Format
from feedline.reader.pipeline.stages.interleave import Interleave
from feedline.reader.pipeline.stages.mapping import UserFunction

Paths = Path | Iterable[Path]

_LINE = "line {1}"


class _ImageFolder(Slices):
    def __init__(self, root: Path) -> None:
        super().__init__("from_image_folder", folders.labelled_images(root))
        self.class_names = folders.class_names(root)


class FileSources(Recipe):
    @classmethod
    def list_files(
        cls,
        file_pattern: Paths,
        shuffle: bool | None = None,
        seed: int | None = None,
        name: str | None = None,
    ) -> Self:
        """The paths that match a pattern, or several. Shuffled unless `shuffle` is False."""
        stage: Stage = Slices("list_files", match_files(file_pattern))
        if shuffle is None or shuffle:
            stage = shuffling.shuffle(stage, ENDLESS, Randomness(seed))
        return cls(stage, name)

    @classmethod
    def from_image_folder(cls, root: Path, name: str | None = None) -> Self:
        """(path, label) for each image under `root`, whose sorted subfolders are the classes."""
        return cls(_ImageFolder(root), name)

    @property
    def class_names(self) -> list[str]:
        """The name of each label, for a pipeline that starts from `from_image_folder`."""
        found = [each.class_names for each in self._stage.walk() if isinstance(each, _ImageFolder)]
        if not found or any(names != found[0] for names in found):
            raise AttributeError(
                "class_names needs a pipeline that starts from from_image_folder(), with the same "
                f"classes in each folder. This one has {found or 'none'}."
            )
        return list(found[0])

    @classmethod
    def from_text(cls, paths: Paths, *, encoding: str = "utf-8", name: str | None = None) -> Self:
        """Each line as a str, without its ending."""
        read = partial(read_lines, encoding=_encoding(encoding))
        return cls(Files(_some_files(paths), Format("from_text", read, _LINE, 2)), name)

    @classmethod
    def from_jsonl(
        cls,
        paths: Paths,
        columns: Sequence[str] | None = None,
        *,
        types: Mapping[str, Any] | None = None,
        encoding: str = "utf-8",
        name: str | None = None,
    ) -> Self:
        """The JSON value on each line. `columns` keeps only those, and `types` casts some."""
        columns = arguments.names(columns, "columns")
        types = _types(types, columns)
        read = partial(read_jsonl, columns=columns, types=types, encoding=_encoding(encoding))
        return cls(Files(_some_files(paths), Format("from_jsonl", read, _LINE, 2)), name)

    @classmethod
    def from_csv(
        cls,
        paths: Paths,
        columns: Sequence[str] | None = None,
        *,
        types: Mapping[str, Any] | None = None,
        names: Sequence[str] | None = None,
        header: bool | None = None,
        delimiter: str | None = None,
        decimal: str | None = None,
        skip_rows: int = 0,
        encoding: str = "utf-8",
        name: str | None = None,
    ) -> Self:
        """Each row as a dict. The delimiter, and types that are not given, are found from the top.

        The first row after `skip_rows` lines is the header, unless `names` are given.
        """
        arrow.library()
        if delimiter is not None and not (
            len(delimiter.encode()) == 1 and delimiter not in '"\r\n'
        ):
            raise ValueError(f"delimiter must be one ASCII character, not {delimiter!r}.")
        if header not in (None, True, False) or type(header) is int:
            raise TypeError(f"header must be True or False, not {header!r}. See also skip_rows.")
        decimal = decimal and arguments.one_of(decimal, "decimal", (".", ","))
        skip_rows = arguments.integer(skip_rows, "skip_rows", minimum=0)
        names, columns = arguments.names(names, "names"), arguments.names(columns, "columns")
        options = Options(names, header, delimiter, skip_rows, _encoding(encoding))
        files = _some_files(paths)
        read = CsvReader(files, options, columns, _types(types, columns), decimal)
        return cls(Files(files, Format("from_csv", read, _LINE, 2, columnar=True)), name)

    @classmethod
    def from_parquet(
        cls, paths: Paths, columns: Sequence[str] | None = None, *, name: str | None = None
    ) -> Self:
        """Each row as a dict. Only `columns` are read, if they are given."""
        arrow.library()
        read = partial(read_parquet, columns=arguments.names(columns, "columns"))
        format = Format("from_parquet", read, "row {} (from 1)", columnar=True)
        return cls(Files(_some_files(paths), format), name)

    @classmethod
    def from_tar(cls, paths: Paths, *, name: str | None = None) -> Self:
        """WebDataset's samples: dicts of "__key__", "__url__", and bytes for each extension."""
        format = Format("from_tar", read_tar, "the sample that ends at byte {}")
        return cls(Files(_some_files(paths), format), name)

    @classmethod
    def from_tfrecord(
        cls,
        filenames: Paths,
        compression: str | None = None,
        *,
        compression_type: str | None = None,
        buffer_size: int | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
    ) -> Self:
        """The records of TFRecord files, as bytes. `compression` is None, "GZIP" or "ZLIB".

        With `num_parallel_reads`, that many files take turns. `buffer_size` is not needed.
        """
        method = str(compression or compression_type or "").upper()
        method = arguments.one_of(method, "compression", tfrecord.COMPRESSIONS)
        paths = named_files(filenames)
        if num_parallel_reads is None:
            read = partial(tfrecord.read_records, compression=method)
            format = Format("from_tfrecord", read, "the record that ends at byte {}")
            return cls(Files(paths, format), name)
        workers = Workers(num_parallel_reads, "thread")
        one = UserFunction(partial(cls.from_tfrecord, compression=method), "from_tfrecord")
        return cls(Interleave(Slices("files", paths), one, workers.count, 1, workers, True), name)


def _some_files(paths: Paths) -> list[str]:
    if files := named_files(paths):
        return files
    raise FileNotFoundError("The list of paths is empty. Check the pattern that made it.")


def _encoding(name: str) -> str:
    return codecs.lookup(name).name.removesuffix("-sig")


def _types(types: Any, columns: Sequence[str] | None) -> dict[str, np.dtype[Any]]:
    if not isinstance(types, Mapping | None):
        raise TypeError(f"types must be a dict, such as {{'label': 'int32'}}, not {types!r}.")
    dtypes = {
        name: np.dtype(str if kind == "string" else kind) for name, kind in (types or {}).items()
    }
    for name, dtype in dtypes.items():
        if dtype.kind not in "biufUM":
            raise TypeError(f"types takes numbers, bool, str and datetime64, not {dtype}.")
        if columns is not None and name not in columns:
            raise ValueError(f"types names {name!r}, which is not among the columns {columns}.")
    return dtypes
