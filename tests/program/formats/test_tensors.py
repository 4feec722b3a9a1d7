import io
import struct

import numpy as np
import pytest

from feedline.program.formats import schema
from feedline.program.formats.errors import CheckpointError
from feedline.program.formats.tensors import TensorRecord, read_tensors, write_tensors
from tests.mutations import allocating_under, mutations

RECORDS = {
    "ids": TensorRecord(np.arange(5).reshape(5, 1), ((0, 2), (0, 2, 5))),
    "w": TensorRecord(np.arange(6, dtype="float32").reshape(3, 2).T),
}


def encode(records):
    write_tensors(records.values(), file := io.BytesIO())
    return file.getvalue()


def decode(content, names=tuple(RECORDS)):
    return read_tensors(io.BytesIO(content), names, "params.bin")


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int16", "int32", "float16", "float64"])
@pytest.mark.parametrize("shape", [(2, 3), (0, 3), (1,)])
def test_every_dtype_comes_back(dtype, shape):
    array = np.ones(shape, dtype)
    read = decode(encode({"x": TensorRecord(array)}), ["x"])["x"].array
    np.testing.assert_array_equal(read, array, strict=True)


def test_lod_and_strided_arrays_come_back():
    np.testing.assert_equal(decode(encode(RECORDS)), RECORDS)


def test_every_truncation_names_the_file_and_the_variable():
    content, first = encode(RECORDS), len(encode({"ids": RECORDS["ids"]}))
    for length in range(len(content)):
        with pytest.raises(
            CheckpointError, match=f"'{'ids' if length < first else 'w'}' from params"
        ):
            decode(content[:length])


def test_a_file_with_more_variables_is_refused():
    with pytest.raises(CheckpointError, match=r"params\.bin has \d+ bytes more"):
        decode(encode(RECORDS), ["ids"])


def with_axes(count):
    header = schema.message("TensorDesc", data_type=5, dims=[1] * count).SerializeToString()
    return struct.pack("<IQIi", 0, 0, 0, len(header)) + header + bytes(4)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (with_axes(65), "65 axes"),
        (with_axes(100_000), "bytes of header"),
        (struct.pack("<IQ", 0, 65), "65 LoD levels"),
        (encode({"x": TensorRecord(np.ones(1, bool))})[:-1] + b"\x07", "neither 0 nor 1"),
    ],
    ids=["axes", "header", "levels", "boolean"],
)
def test_a_record_over_the_limits_is_refused(content, cause):
    with pytest.raises(CheckpointError, match=cause):
        decode(content, ["x"])


def test_a_mutated_file_gives_an_error_or_the_data_it_holds():
    content = encode(RECORDS)
    with allocating_under(4 << 20):
        for mutated in mutations(content, 2000):
            try:
                records = decode(mutated)
            except CheckpointError as error:
                assert "params.bin" in str(error)
            else:
                assert all(array.tobytes() in mutated for array, _ in records.values())
