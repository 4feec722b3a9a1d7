"""Text files, a line at a time. A position is the offset of the next line, and a count of lines."""

import codecs
import io
from collections.abc import Iterator
from typing import Any

from feedline.reader.formats import streams
from feedline.reader.formats.streams import BLOCK_BYTES, damage

MAX_LINE_BYTES = 1 << 26

Line = tuple[str | ValueError, tuple[int, int]]

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_NOT_TEXT = {
    b"PK\x03\x04": ("a zip archive or a workbook", "unpack it, or save it as text"),
    b"\xd0\xcf\x11\xe0": ("an Office document", "save it as text"),
    b"PAR1\x15": ("a Parquet file", "use from_parquet()"),
}


def read_lines(path: str, start: Any = 0, encoding: str = "utf-8") -> Iterator[Line]:
    """Each line without its ending, or an error in its place. A byte order mark is obeyed."""
    offset, count = start or (0, 0)
    with streams.open_unzipped(path) as file:
        try:
            stream, encoding = _decodable(file, encoding)
            head = stream.peek(BLOCK_BYTES)
            newline = b"\r" if b"\r" in head[:-1] and b"\n" not in head else b"\n"
            streams.skip_to(stream, offset)
            for raw, length in _split(stream, newline):
                line: str | ValueError
                try:
                    line = raw.decode(encoding).rstrip("\r").removeprefix("\ufeff")
                except UnicodeError as error:
                    fix = "pass its encoding=, such as 'cp1252', or save it as UTF-8"
                    line = damage(path, f"line {count + 1}", error, fix)
                if length > MAX_LINE_BYTES:
                    reason = f"it has {length} bytes, which is over the {MAX_LINE_BYTES} limit"
                    line = damage(path, f"line {count + 1}", reason)
                offset, count = offset + length, count + 1
                yield line, (offset, count)
        except _NotTextError as error:
            raise damage(path, "line 1", *error.args) from None
        except Exception as error:  # each decompressor and file system has errors of its own
            raise damage(path, f"line {count + 1}", error) from error


class _NotTextError(Exception):
    """Made from the reason and the fix."""


def _decodable(file: io.BufferedReader, encoding: str) -> tuple[io.BufferedReader, str]:
    """A stream in which a line ends with one byte, and its encoding."""
    head = file.peek(8)
    encoding = next((name for mark, name in _MARKS.items() if head.startswith(mark)), encoding)
    if codecs.lookup(encoding).name.startswith(("utf-16", "utf-32")):
        blocks = iter(lambda: file.read1(BLOCK_BYTES), b"")
        recoded = map(str.encode, codecs.iterdecode(blocks, encoding))
        return streams.from_reads(lambda _: next(recoded, b"")), "utf-8"
    for magic, (kind, fix) in _NOT_TEXT.items():
        if head.startswith(magic):
            raise _NotTextError(f"it is {kind}, not text", fix)
    if b"\0\0" in (head[0:4:2], head[1:4:2]):
        fix = "if it is UTF-16, pass encoding='utf-16-le' or 'utf-16-be'"
        raise _NotTextError(f"it starts with {head[:8]!r}, which is not {encoding} text", fix)
    return file, encoding


def _split(stream: io.BufferedReader, newline: bytes) -> Iterator[tuple[bytes, int]]:
    """Each line and its length with the ending. One that is over the limit is not kept."""
    begun: list[bytes] = []
    length = 0
    while block := stream.read1(BLOCK_BYTES):
        *whole, rest = block.split(newline)
        if whole:
            yield b"".join([*begun, whole[0]]), length + len(whole[0]) + 1
            yield from [(line, len(line) + 1) for line in whole[1:]]
            begun, length = [], 0
        length += len(rest)
        begun.append(rest)
        if length > MAX_LINE_BYTES:
            begun.clear()
    if length:
        yield b"".join(begun), length
