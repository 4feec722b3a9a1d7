"""IDX, the format of MNIST: two zero bytes, a type code, a rank, big-endian sizes, then values."""

import gzip
import io
import math
import os
import struct
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_GZIP_MAGIC = b"\x1f\x8b"
_READ_BYTES = 1 << 20


def read_idx(path: str | os.PathLike[str]) -> NDArray[Any]:
    """Read an IDX file, gzipped or not whatever its name. A damaged one raises ValueError."""
    with open(path, "rb") as file:
        try:
            return _parse(gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP_MAGIC else file)
        except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(
                f"{path} is not a valid IDX file: {error}.\n  Fix: copy or download it again."
            ) from None


def _parse(stream: io.BufferedIOBase) -> NDArray[Any]:
    magic = _read(stream, 4, "header")
    zeros, code, rank = struct.unpack(">HBB", magic)
    if zeros or code not in _DTYPES or not rank:
        raise ValueError(f"it starts with {bytes(magic)!r}")
    shape = struct.unpack(f">{rank}I", _read(stream, 4 * rank, "header"))
    dtype = np.dtype(_DTYPES[code])
    values = _read(stream, math.prod(shape) * dtype.itemsize, f"data of shape {shape}")
    if stream.read(1):  # reading on to the end also makes gzip verify its checksum
        raise ValueError(f"it holds more than the data of shape {shape} that it declares")
    return np.frombuffer(values, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def _read(stream: io.BufferedIOBase, size: int, what: str) -> bytearray:
    """Read in pieces, so that memory follows what the file holds and not what it claims."""
    content = bytearray()
    while len(content) < size:
        piece = stream.read(min(_READ_BYTES, size - len(content)))
        if not piece:
            raise ValueError(f"its {what} is truncated at {len(content):,} of {size:,} bytes")
        content += piece
    return content
