"""Tensor files. A file of several variables is their records end to end, in order of name.

A record, little-endian: u32 version; u64 count of LoD levels, each a u64 byte count and u64
offsets; u32 version; i32 length and a TensorDesc message; the values.
"""

import io
import itertools
import math
import struct
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.program.dtypes import numpy_dtype, var_type
from feedline.program.formats import schema
from feedline.program.formats.errors import CheckpointError

_VERSION = 0
MAX_AXES = 64  # NumPy's limit
MAX_LOD_LEVELS = 64
_MAX_HEADER_BYTES = 4096


class TensorRecord(NamedTuple):
    """A variable's value, with the offsets of its sequences."""

    array: NDArray[Any]
    lod: Sequence[Sequence[int]] = ()


def write_tensors(tensors: Iterable[TensorRecord], file: BinaryIO) -> None:
    """Write one record for each tensor."""
    for array, lod in tensors:
        _check_limit(len(lod), MAX_LOD_LEVELS, "LoD levels")
        file.write(struct.pack("<IQ", _VERSION, len(lod)))
        for offsets in lod:
            file.write(struct.pack(f"<Q{len(offsets)}Q", 8 * len(offsets), *offsets))
        code = var_type(array.dtype)
        header = schema.message("TensorDesc", data_type=code, dims=array.shape).SerializeToString()
        file.write(struct.pack("<Ii", _VERSION, len(header)) + header)
        file.write(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).ravel().data)


def read_tensors(file: BinaryIO, names: Sequence[str], origin: str) -> dict[str, TensorRecord]:
    """Read a file that holds exactly one record for each of `names`, in that order."""
    cursor = _Cursor(file)
    tensors = {}
    for name in names:
        try:
            tensors[name] = _read_record(cursor)
        except ValueError as error:
            raise CheckpointError(
                f"Cannot read the variable {name!r} from {origin}: {error}.\n"
                "  Fix: use an intact copy, and the load function that matches the save."
            ) from None
    if cursor.left:
        raise CheckpointError(
            f"{origin} has {cursor.left:,} bytes more than the variables asked for, which end "
            f"with {names[-1:]}.\n  Fix: load the same variables as were saved in it."
        )
    return tensors


def check_booleans(values: NDArray[Any]) -> None:
    """NumPy takes any byte for a boolean, and then computes wrongly with it."""
    if values.dtype == bool and values.view(np.uint8).max(initial=0) > 1:
        raise ValueError("it holds a boolean that is neither 0 nor 1")


class _Cursor:
    """Refuses a read past the end before any memory is set aside for it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.left = file.seek(0, io.SEEK_END)
        file.seek(0)

    def take(self, size: int, what: str) -> bytes:
        if not 0 <= size <= self.left:
            raise ValueError(
                f"{size:,} bytes of {what} are due, but the file has {self.left:,} left"
            )
        self.left -= size
        return self._file.read(size)

    def number(self, code: str, what: str) -> int:
        return int(struct.unpack(code, self.take(struct.calcsize(code), what))[0])

    def check_version(self) -> None:
        if self.number("<I", "header") != _VERSION:
            raise ValueError("it does not start as a Paddle 1.x tensor does")


def _read_record(cursor: _Cursor) -> TensorRecord:
    cursor.check_version()
    levels = _check_limit(cursor.number("<Q", "header"), MAX_LOD_LEVELS, "LoD levels")
    lod = tuple(_read_offsets(cursor) for _ in range(levels))
    cursor.check_version()
    size = _check_limit(cursor.number("<i", "header"), _MAX_HEADER_BYTES, "bytes of header")
    header = schema.parse("TensorDesc", cursor.take(size, "header"))
    _check_limit(len(header.dims), MAX_AXES, "axes")
    dtype, shape = numpy_dtype(header.data_type), tuple(header.dims)
    if not header.HasField("data_type") or min(shape, default=0) < 0:
        raise ValueError(f"its header has no dtype, or the impossible shape {shape}")
    if lod and [level[-1] for level in lod] != [*(len(level) - 1 for level in lod[1:]), *shape[:1]]:
        raise ValueError(f"its LoD does not fit the shape {shape}")
    content = cursor.take(math.prod(shape) * dtype.itemsize, f"{dtype} values of shape {shape}")
    values = np.frombuffer(content, dtype.newbyteorder("<")).astype(dtype)
    check_booleans(values)
    return TensorRecord(values.reshape(shape), lod)


def _check_limit(count: int, limit: int, what: str) -> int:
    if count > limit:
        raise ValueError(f"a tensor has {count:,} {what}, over the limit of {limit:,}")
    return count


def _read_offsets(cursor: _Cursor) -> tuple[int, ...]:
    offsets = np.frombuffer(cursor.take(cursor.number("<Q", "LoD"), "LoD"), "<u8").tolist()
    if offsets[:1] != [0] or any(start > end for start, end in itertools.pairwise(offsets)):
        raise ValueError("its LoD offsets do not rise from 0")
    return tuple(offsets)
