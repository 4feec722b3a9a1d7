"""The file of `Pipeline.cache`: a line that names the format and the recipe, then pickles.

In version 2 each pickle follows its u64 length and a running CRC-32, so damage is found before
anything is unpickled. Version 1 has bare pickles. In both, a pickle of None is the end.
"""

import mmap
import pickle
import pickletools
import struct
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

T = TypeVar("T")

MAX_DEPTH = 1000  # of a pickle without a checksum; Python's own pickler stops short of this

_PREFIX = struct.Struct("<QI")
_FIX = "Remove it, or give cache() another file name."
_IN_PLACE = {"APPEND", "APPENDS", "SETITEM", "SETITEMS", "ADDITEMS", "BUILD", "MEMOIZE"}
_NEVER_WRITTEN = {"PUT", "BINPUT", "LONG_BINPUT", "GET", "DUP"}  # the first three size a table


def write(path: Path, recipe: str, items: Iterable[T]) -> Iterator[T]:
    """Pass `items` on. The file appears only once it has them all."""
    with tempfile.TemporaryDirectory(prefix=".cache-", dir=path.parent) as folder:
        partial, checksum = Path(folder, path.name), 0
        with partial.open("wb") as file:
            file.write(_header(2, recipe))
            for item in items:
                checksum = _write_checked(file, item, checksum)
                yield item
            _write_checked(file, None, checksum)
        partial.replace(path)


def read(path: Path, recipe: str) -> Iterator[tuple[Any, Any]]:
    readers = {_header(1, recipe): _bare_pickles, _header(2, recipe): _checked_pickles}
    with path.open("rb") as file:
        pickles = readers.get(file.read(len(_header(2, recipe))))
        if pickles is None:
            raise ValueError(f"{path} is not a cache of this pipeline and shard. {_FIX}")
        try:
            for data in pickles(file):
                if (item := pickle.loads(data)) is None:
                    return
                element, position = item
                yield element, position
        except Exception as error:  # a damaged pickle can raise anything
            raise ValueError(f"The cache {path} is damaged: {error}. {_FIX}") from error


def _header(version: int, recipe: str) -> bytes:
    return f"feedline cache {version} {recipe}\n".encode()


def _write_checked(file: BinaryIO, item: Any, checksum: int) -> int:
    data = pickle.dumps(item, protocol=5)
    checksum = zlib.crc32(data, checksum)
    file.write(_PREFIX.pack(len(data), checksum))
    file.write(data)
    return checksum


def _checked_pickles(file: BinaryIO) -> Iterator[bytes]:
    offset, size, checksum = file.tell(), file.seek(0, 2), 0
    file.seek(offset)
    while offset + _PREFIX.size <= size:
        length, stored = _PREFIX.unpack(file.read(_PREFIX.size))
        if length > size - offset:
            break
        data = file.read(length)
        if (checksum := zlib.crc32(data, checksum)) != stored:
            raise ValueError(f"the element at byte {offset} fails its checksum")
        yield data
        offset += _PREFIX.size + length
    raise ValueError(f"it is cut short after byte {offset}")


def _bare_pickles(file: BinaryIO) -> Iterator[bytes]:
    """Reading a mapped file stops at its end, so a damaged length allocates nothing more."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        mapped.seek(file.tell())
        while True:
            start = mapped.tell()
            _check_depth(mapped)
            yield mapped[start : mapped.tell()]


def _check_depth(stream: Any) -> None:
    """Follow one pickle's stack. Hashing or freeing a very deep value can crash the interpreter."""
    depths: list[int] = []
    marks: list[int] = []
    memo: list[int] = []
    for op, argument, _ in pickletools.genops(stream):
        if op.name in _NEVER_WRITTEN:
            raise ValueError(f"it has a {op.name} instruction")
        if op.name == "MARK":
            marks.append(len(depths))
            continue
        if pickletools.markobject in op.stack_before:
            first = marks.pop() - op.stack_before.index(pickletools.markobject)
        else:
            first = len(depths) - len(op.stack_before)
        taken, depths[first:] = depths[first:], []
        target = taken.pop(0) if op.name in _IN_PLACE else 0
        depth = memo[argument] if "GET" in op.name else max(target, max(taken, default=-1) + 1)  # type: ignore[index]
        if depth > MAX_DEPTH:
            raise ValueError(f"it has over {MAX_DEPTH} levels")
        depths += [depth] * len(op.stack_after)
        if op.name == "MEMOIZE":
            memo.append(depth)
