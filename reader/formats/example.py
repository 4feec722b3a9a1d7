"""tf.train.Example, the message that most TFRecord files hold."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

Feature = NDArray[np.int64] | NDArray[np.float32] | list[bytes]

# Example's wire format, with its map spelled out as the repeated entries that a map is sent as.
_SCHEMA = """
name: "feedline_example.proto" syntax: "proto3"
message_type { name: "Bytes"
  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES } }
message_type { name: "Floats"
  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT } }
message_type { name: "Ints"
  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
message_type { name: "Feature" oneof_decl { name: "kind" }
  field { name: "bytes" number: 1 type_name: "Bytes" oneof_index: 0 }
  field { name: "float32" number: 2 type_name: "Floats" oneof_index: 0 }
  field { name: "int64" number: 3 type_name: "Ints" oneof_index: 0 } }
message_type { name: "Entry"
  field { name: "name" number: 1 type: TYPE_STRING }
  field { name: "feature" number: 2 type_name: "Feature" } }
message_type { name: "Features"
  field { name: "entries" number: 1 label: LABEL_REPEATED type_name: "Entry" } }
message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }
"""


def parse_example(record: bytes) -> dict[str, Feature]:
    """Every feature of a serialised tf.train.Example, by name.

    Numbers come as a one-dimensional int64 or float32 array, and byte strings as a list.
    """
    if not isinstance(record, bytes | bytearray | memoryview):
        raise TypeError(
            f"parse_example takes one record as bytes, not {type(record).__name__}. "
            "In a pipeline, map it before batch()."
        )
    example_type, decode_error = _protobuf()
    try:
        example = example_type.FromString(record)
    except decode_error as error:
        raise ValueError(
            f"This record of {len(record)} bytes is not a tf.train.Example: "
            f"it starts with {bytes(record[:16])!r}."
        ) from error
    return {entry.name: _values(entry.feature) for entry in example.features.entries}


def _values(feature: Any) -> Feature:
    kind = feature.WhichOneof("kind") or "bytes"
    values = getattr(feature, kind).value
    return list(values) if kind == "bytes" else np.array(values, kind)


@functools.cache
def _protobuf() -> tuple[Any, type[Exception]]:
    """The message class, in a pool of its own so that TensorFlow's can be loaded beside it."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
    from google.protobuf.message import DecodeError

    pool: Any = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example")), DecodeError
