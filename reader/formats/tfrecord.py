"""TFRecord files. A record is a u64 length and its checksum, then the payload and its checksum."""

import io
import struct
import zlib
from collections.abc import Callable, Generator
from typing import Any

from feedline.reader.formats.optional import require
from feedline.reader.formats.streams import BLOCK_BYTES, open_file, read_exactly, skip_to

MAX_RECORD_BYTES = 1 << 30
COMPRESSIONS = ("", "GZIP", "ZLIB")

_HEADER = struct.Struct("<QI")
_FOOTER = struct.Struct("<I")
_COPY_AGAIN = "copy or write the file again, or pass over damage with ignore_errors()"
_SIGNATURES = {b"\x1f\x8b": "GZIP", b"\x78\x01": "ZLIB", b"\x78\x9c": "ZLIB", b"\x78\xda": "ZLIB"}


class DamagedRecordError(ValueError):
    """A record file is cut short or fails a checksum."""


def read_records(
    path: str, offset: int = 0, compression: str = ""
) -> Generator[tuple[bytes | DamagedRecordError, int], None, None]:
    """Yield each record from `offset` on, with the offset of the next, in unzipped bytes.

    A bad payload's error is yielded in its place. A bad header's is raised, for nothing else says
    where the next record starts.
    """
    crc32c: Callable[[bytes], int] = require("google_crc32c", "tfrecord").value

    def checksum(data: bytes) -> int:
        crc = crc32c(data)
        return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF

    with open_file(path) as file:
        fix = _fix(file.peek(2)[:2], compression)
        try:
            stream = (
                io.BufferedReader(_Inflater(file, compression), BLOCK_BYTES)
                if compression
                else file
            )
            skip_to(stream, offset)
            while header := stream.read(_HEADER.size):
                length = _checked_length(header, checksum)
                payload = read_exactly(stream, length)
                (stored,) = _FOOTER.unpack(read_exactly(stream, _FOOTER.size))
                start, offset = offset, offset + _HEADER.size + length + _FOOTER.size
                if stored == checksum(payload):
                    yield payload, offset
                else:
                    yield _damage(path, start, "the record fails its checksum", _COPY_AGAIN), offset
        except (DamagedRecordError, EOFError, zlib.error) as error:
            raise _damage(path, offset, error, _COPY_AGAIN if offset else fix) from None


def _fix(signature: bytes, compression: str) -> str:
    """What to do about a file that is unreadable from its first byte."""
    looks_like = _SIGNATURES.get(signature, "")
    return _COPY_AGAIN if looks_like == compression else f"try compression={looks_like or None!r}"


def _damage(path: str, offset: int, reason: object, fix: str) -> DamagedRecordError:
    return DamagedRecordError(
        f"{path} is damaged at byte offset {offset}: {reason}.\n  Fix: {fix}."
    )


def _checked_length(header: bytes, checksum: Callable[[bytes], int]) -> int:
    if len(header) < _HEADER.size:
        raise DamagedRecordError("the file ends inside a record's header")
    length, stored = _HEADER.unpack(header)
    if stored != checksum(header[:8]):
        raise DamagedRecordError("the record's length fails its checksum")
    if length > MAX_RECORD_BYTES:
        raise DamagedRecordError(f"a record of {length} bytes is over the {MAX_RECORD_BYTES} limit")
    return int(length)


class _Inflater(io.RawIOBase):
    """Unzips a file of one or more gzip or zlib streams, a bounded amount at a time."""

    def __init__(self, file: io.BufferedIOBase, compression: str) -> None:
        self._file = file
        self._window_bits = zlib.MAX_WBITS + (16 if compression == "GZIP" else 0)
        self._stream: Any = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data:
            if self._stream is None or self._stream.eof:
                packed = (self._stream and self._stream.unused_data) or self._next_piece()
                if not packed:
                    return 0
                self._stream = zlib.decompressobj(self._window_bits)
            else:
                packed = self._stream.unconsumed_tail or self._next_piece()
            data = self._stream.decompress(packed, len(buffer))
            if not (data or packed or self._stream.eof):
                raise DamagedRecordError("the compressed stream is cut short")
        buffer[: len(data)] = data
        return len(data)

    def _next_piece(self) -> bytes:
        return self._file.read(BLOCK_BYTES)
