import gzip
import struct

import numpy as np
import pytest

from feedline.reader.formats.idx import read_idx
from tests.mutations import allocating_under, mutations

CODES = {"uint8": 8, "int8": 9, "int16": 11, "int32": 12, "float32": 13, "float64": 14}
VALUES = np.arange(24, dtype="uint8").reshape(2, 3, 4)


def idx_bytes(array):
    header = struct.pack(f">HBB{array.ndim}I", 0, CODES[array.dtype.name], array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "digits.gz").write_bytes(content)
        return read_idx(tmp_path / "digits.gz")

    return read


@pytest.mark.parametrize("dtype", CODES)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_type_is_read_gzipped_or_not(read, dtype, pack):
    expected = VALUES.astype(dtype)
    np.testing.assert_array_equal(read(pack(idx_bytes(expected))), expected, strict=True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "header is truncated"),
        (b"<html>", "starts with b'<htm'"),
        (idx_bytes(VALUES)[:-1], "truncated at 23 of 24 bytes"),
        (idx_bytes(VALUES) + b"\0", "more than"),
        (gzip.compress(idx_bytes(VALUES), mtime=0)[:-4], "ended before"),
    ],
)
def test_damage_names_the_file_and_the_cause(read, content, cause):
    with pytest.raises(ValueError, match=rf"digits\.gz.*{cause}"):
        read(content)


@pytest.mark.parametrize("gzipped", [False, True])
def test_a_mutated_file_gives_an_error_or_the_data_it_holds(read, gzipped):
    plain = idx_bytes(VALUES)
    with allocating_under(8 << 20):
        for content in mutations(gzip.compress(plain, mtime=0) if gzipped else plain, 500):
            try:
                array = read(content)
            except ValueError as error:
                assert "digits.gz" in str(error)
            else:
                assert idx_bytes(array) == (plain if gzipped else content)
