import struct

import numpy as np
import pytest

from feedline import parse_example
from tests.mutations import allocating_under, mutations


def field(number, payload):
    return bytes([number << 3 | 2, len(payload)]) + payload


def example(**features):
    entries = (field(1, name.encode()) + field(2, value) for name, value in features.items())
    return field(1, b"".join(field(1, entry) for entry in entries))


RECORD = example(
    words=field(1, field(1, b"a\0") + field(1, b"")),
    scores=field(2, field(1, struct.pack("<2f", 0.5, -2))),
    packed=field(3, field(1, b"\x01\xac\x02")),
    unpacked=field(3, b"\x08" + b"\xff" * 9 + b"\x01"),
    unset=b"",
)


def test_every_kind_of_feature():
    features = parse_example(RECORD)
    assert (features["words"], features["unset"]) == ([b"a\0", b""], [])
    np.testing.assert_array_equal(features["scores"], np.float32([0.5, -2]), strict=True)
    np.testing.assert_array_equal(features["packed"], np.int64([1, 300]), strict=True)
    assert features["unpacked"].tolist() == [-1]


def test_other_input_is_named():
    with pytest.raises(ValueError, match=r"not a tf\.train\.Example"):
        parse_example(b"\xff\xd8 a picture")
    with pytest.raises(TypeError, match="before batch"):
        parse_example(np.array([RECORD], object))


def test_mutations_give_an_error_or_features():
    parse_example(RECORD)
    refused = 0
    with allocating_under(1 << 22):
        for content in mutations(RECORD, 2000):
            try:
                assert sum(map(len, parse_example(content).values())) <= len(content)
            except ValueError:
                refused += 1
    assert 0 < refused < 2000
