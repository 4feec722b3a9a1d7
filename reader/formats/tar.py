"""Tar shards in WebDataset's convention: neighbours named alike up to the first dot are a sample.

A position is the offset of the next sample's first header. The standard library's reader takes a
damaged header for the end of the archive, so only its parser of one header is used.
"""

import io
import re
import tarfile
from collections.abc import Iterator
from typing import Any

from feedline.reader.formats import streams
from feedline.reader.formats.streams import damage, read_exactly

MAX_MEMBER_BYTES = 1 << 32

_BLOCK = tarfile.BLOCKSIZE
_END = bytes(_BLOCK)
_NAME = re.compile(r"((?:.*/)?[^./][^./]*)\.([^/]*)")  # so not hidden files, such as ._a.jpg
_EXTENDED = (tarfile.XHDTYPE, tarfile.SOLARIS_XHDTYPE)
_LINKS = (tarfile.LNKTYPE, tarfile.SYMTYPE, tarfile.GNUTYPE_SPARSE)


def read_tar(path: str, start: int, judge: bool = True) -> Iterator[tuple[Any, int]]:
    """Each sample: "__key__", "__url__", and each member's bytes under its extension.

    Only the next header shows that a sample is whole. If that is damaged, `judge` compares the
    sample with the shard's first.
    """
    sample: dict[str, Any] = {}
    problem, offset = None, start
    with streams.open_unzipped(path) as stream:
        try:
            streams.skip_to(stream, start)
            while header := _next_header(stream):
                member, length = header
                named = _NAME.fullmatch(member.name) if not member.isdir() else None
                if named and sample and named[1] != sample["__key__"]:
                    yield problem or sample, offset
                    sample, problem = {}, None
                if not named:
                    _content(stream, member.size)
                else:
                    sample = sample or {"__key__": named[1], "__url__": path}
                    field = named[2].lower()
                    if field in sample or member.type in _LINKS:
                        kind = "comes twice" if field in sample else "is a link or a sparse file"
                        problem = damage(path, f"byte {offset}", f"{member.name} {kind}")
                    sample[field] = None
                    sample[field] = _content(stream, member.size)
                offset += length + _padded(member.size)
        except Exception as error:  # each decompressor and file system has errors of its own
            if judge and _looks_whole(sample, path):
                yield problem or sample, offset
            raise damage(path, f"byte {offset}", error) from error
    if sample:
        yield problem or sample, offset


def _looks_whole(sample: dict[str, Any], path: str) -> bool:
    try:
        first, _ = next(read_tar(path, 0, judge=False))
    except (ValueError, OSError, StopIteration):
        return False
    return isinstance(first, dict) and sample.keys() >= first.keys() and None not in sample.values()


def _next_header(stream: io.BufferedReader) -> tuple[tarfile.TarInfo, int] | None:
    """The next member, and the bytes that its headers take. None at the end of the archive."""
    length = 0
    overrides: dict[str, str] = {}
    while (block := read_exactly(stream, _BLOCK)) != _END:
        try:
            member = tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
        except tarfile.HeaderError as error:
            raise ValueError(f"this is no tar header ({error})") from None
        length += _BLOCK
        if member.type not in (*_EXTENDED, tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK):
            member.name = overrides.get("path", member.name)
            member.size = int(overrides.get("size", member.size))
            return member, length
        data = _content(stream, member.size)
        length += _padded(member.size)
        if member.type in _EXTENDED:
            overrides.update(_pax_fields(data))
        elif member.type == tarfile.GNUTYPE_LONGNAME:
            overrides["path"] = data.rstrip(b"\0").decode(errors="surrogateescape")
    while rest := stream.read1():  # which also lets a decompressor verify its checksum
        if rest.strip(b"\0"):
            raise ValueError("a blank header marks the end, but more data follows")
    return None


def _pax_fields(data: bytes) -> Iterator[tuple[str, str]]:
    """Each is "LENGTH NAME=VALUE" and a newline."""
    at = 0
    while at < len(data) and data[at]:
        space = data.index(b" ", at)
        end = at + int(data[at:space])
        if end <= space:
            raise ValueError("an extended header has an impossible length")
        name, _, value = data[space + 1 : end - 1].decode(errors="surrogateescape").partition("=")
        yield name, value
        at = end


def _content(stream: io.BufferedReader, size: int) -> bytes:
    if not 0 <= size <= MAX_MEMBER_BYTES:
        raise ValueError(f"a member of {size} bytes is over the {MAX_MEMBER_BYTES} limit")
    data = read_exactly(stream, size)
    read_exactly(stream, -size % _BLOCK)
    return data


def _padded(size: int) -> int:
    return size + -size % _BLOCK
