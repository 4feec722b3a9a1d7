"""The protobuf messages of Paddle's files, described here so that nothing has to be generated."""

import functools
from typing import Any

# Each field is `[repeated] type name number`. An enum travels as an int32, and is declared as one.
_MESSAGES = {
    "TensorDesc": ["int32 data_type 1", "repeated int64 dims 2"],
    "LoDTensorDesc": ["TensorDesc tensor 1", "int32 lod_level 2"],
    "VarType": ["int32 type 1", "LoDTensorDesc lod_tensor 3", "LoDTensorDesc tensor_array 4"],
    "VarDesc": ["string name 1", "VarType type 2", "bool persistable 3", "bool need_check_feed 4"],
    "Slot": ["string parameter 1", "repeated string arguments 2"],
    "Attr": [
        "string name 1",
        "int32 type 2",
        "int32 i 3",
        "float f 4",
        "string s 5",
        "repeated int32 ints 6",
        "repeated float floats 7",
        "repeated string strings 8",
        "bool b 10",
        "repeated bool bools 11",
        "int32 block_idx 12",
        "int64 l 13",
        "repeated int32 blocks_idx 14",
        "repeated int64 longs 15",
    ],
    "OpDesc": [
        "repeated Slot inputs 1",
        "repeated Slot outputs 2",
        "string type 3",
        "repeated Attr attrs 4",
    ],
    "BlockDesc": [
        "int32 idx 1",
        "int32 parent_idx 2",
        "repeated VarDesc vars 3",
        "repeated OpDesc ops 4",
    ],
    "Version": ["int64 version 1"],
    "ProgramDesc": ["repeated BlockDesc blocks 1", "Version version 4"],
}


def message(name: str, /, **fields: Any) -> Any:
    """Make a message of the type `name`."""
    return _classes()[name](**fields)


def parse(name: str, content: bytes) -> Any:
    """Decode a message of the type `name`, or raise ValueError."""
    from google.protobuf.message import DecodeError

    try:
        decoded = _classes()[name].FromString(content)
    except DecodeError:
        raise ValueError(f"its {name} cannot be decoded") from None
    _check_text(decoded)
    return decoded


def _check_text(decoded: Any) -> None:
    """For a string that is not UTF-8, protobuf hands out bytes where its callers expect str."""
    for field, value in decoded.ListFields():
        if field.type == field.TYPE_MESSAGE:
            for part in [value] if hasattr(value, "ListFields") else value:
                _check_text(part)
        elif field.type == field.TYPE_STRING:
            for text in [value] if isinstance(value, str | bytes) else value:
                if isinstance(text, bytes):
                    raise ValueError(f"its {field.name} {text!r:.40} is not text")


@functools.cache
def _classes() -> dict[str, Any]:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    constants = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="fluid.proto", package="fluid", syntax="proto2")
    for name, declarations in _MESSAGES.items():
        fields = file.message_type.add(name=name).field
        for declaration in declarations:
            *repeated, kind, field_name, number = declaration.split()
            field = fields.add(name=field_name, number=int(number))
            field.label = constants.LABEL_REPEATED if repeated else constants.LABEL_OPTIONAL
            if kind in _MESSAGES:
                field.type, field.type_name = constants.TYPE_MESSAGE, f".fluid.{kind}"
            else:
                field.type = getattr(constants, f"TYPE_{kind.upper()}")
    classes = message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
    return {name: classes[f"fluid.{name}"] for name in _MESSAGES}
