"""A path or a URL as a stream of bytes, unzipped if its content says that it is compressed."""

import importlib
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from feedline.reader.formats.optional import require
from feedline.reader.formats.paths import is_url

BLOCK_BYTES = 1 << 16
SKIP_OR_REPAIR = "repair the file, or pass over damage with ignore_errors()"

_PIECE_BYTES = 1 << 24


def _module_stream(module: str) -> Callable[[Any], Any]:
    return lambda file: importlib.import_module(module).open(file)  # a Python may lack it


def _arrow_stream(codec: str) -> Callable[[Any], Any]:
    return lambda file: require("pyarrow", "tables").CompressedInputStream(file, codec)


_UNZIPPERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b\x08": _module_stream("gzip"),
    rb"BZh[1-9](1AY&SY|\x17rE8P)": _module_stream("bz2"),
    rb"\xfd7zXZ\0": _module_stream("lzma"),
    rb"\x28\xb5\x2f\xfd": _arrow_stream("zstd"),
    rb"\x04\x22\x4d\x18": _arrow_stream("lz4"),
}


def damage(path: str, place: str, reason: object, fix: str = SKIP_OR_REPAIR) -> ValueError:
    return ValueError(f"Cannot read {path}, {place}: {str(reason).rstrip('.')}.\n  Fix: {fix}.")


def open_file(path: str) -> io.BufferedReader:
    if not is_url(path):
        return io.BufferedReader(io.FileIO(path), BLOCK_BYTES)
    system, name = require("fsspec", "urls").core.url_to_fs(path)
    file = system.open(name, "rb")
    if isinstance(file, io.BytesIO):  # memory:// may give all its readers the same one
        file = io.BytesIO(file.getvalue())
    return io.BufferedReader(file, BLOCK_BYTES)


@contextmanager
def open_unzipped(path: str) -> Iterator[io.BufferedReader]:
    with open_file(path) as file:
        head = file.peek(10)
        unzip = next((each for magic, each in _UNZIPPERS.items() if re.match(magic, head)), None)
        yield file if unzip is None else from_reads(unzip(file).read1)


def from_reads(read: Callable[[int], bytes]) -> io.BufferedReader:
    """A stream that cannot seek. `read` may give more than it is asked for, and b"" at the end."""
    return io.BufferedReader(_Reads(read), BLOCK_BYTES)


class _Reads(io.RawIOBase):
    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read, self._spare = read, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._spare or self._read(len(buffer))
        data, self._spare = data[: len(buffer)], data[len(buffer) :]
        buffer[: len(data)] = data
        return len(data)


def read_exactly(stream: io.BufferedIOBase, count: int) -> bytes:
    """Read in pieces, so that a length which the file cannot back allocates next to nothing."""
    if count > _PIECE_BYTES:
        starts = range(0, count, _PIECE_BYTES)
        return b"".join(read_exactly(stream, min(_PIECE_BYTES, count - at)) for at in starts)
    data = stream.read(count)
    if len(data) < count:
        raise EOFError("the file ends inside a record")
    return data


def skip_to(stream: io.BufferedIOBase, offset: int) -> None:
    """From the start. The last byte is read, as a seek would not notice a file that has shrunk."""
    if offset:
        with suppress(OSError, ValueError):  # from a stream that cannot seek
            stream.seek(offset - 1)
            offset = 1
    for at in range(0, offset, _PIECE_BYTES):
        read_exactly(stream, min(_PIECE_BYTES, offset - at))
