"""One operator to and from its OpDesc message."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from feedline.program.dtypes import numpy_dtype
from feedline.program.formats import dialect, schema
from feedline.program.graph.operator import Names
from feedline.program.ops.base import Op, Slot

# The field of an Attr message that holds its value, by its type code, and the items' Python type.
_FIELDS = {
    0: ("i", int),
    1: ("f", float),
    2: ("s", str),
    3: ("ints", int),
    4: ("floats", float),
    5: ("strings", str),
    6: ("b", bool),
    7: ("bools", bool),
    8: ("block_idx", int),
    9: ("l", int),
    10: ("blocks_idx", int),
    11: ("longs", int),
}
_CODES = {field: code for code, (field, _) in _FIELDS.items()}

_known_ops = functools.cache(dialect.stored_types)


def encode(
    op_type: str,
    inputs: dict[str, Sequence[str]],
    outputs: dict[str, Sequence[str]],
    attrs: list[Any],
) -> Any:
    """Make the OpDesc of a forward op."""
    return schema.message(
        "OpDesc",
        type=op_type,
        inputs=[{"parameter": slot, "arguments": names} for slot, names in inputs.items()],
        outputs=[{"parameter": slot, "arguments": names} for slot, names in outputs.items()],
        attrs=[*attrs, encode_attribute("op_role", "i", 0)],
    )


def encode_attribute(name: str, field: str, value: Any) -> Any:
    """Make an Attr message that holds `value` in `field`."""
    item = _FIELDS[_CODES[field]][1]
    stored = item(value) if len(field) == 1 else [item(each) for each in value]
    return schema.message("Attr", name=name, type=_CODES[field], **{field: stored})


def encode_attributes(op: Op) -> list[Any]:
    """Make an op's Attr messages, with the types that Paddle insists on."""
    attrs = {name: value for name, value in op.attrs.items() if value is not None}
    encoded = [
        encode_attribute(name, dialect.field_for(type(op), name), attrs[name]) for name in attrs
    ]
    if "str_value" in attrs and math.isfinite(value := attrs["value"]):
        exact = int(value) if numpy_dtype(attrs["dtype"]).kind == "i" else float(value)
        encoded.append(encode_attribute("str_value", "s", exact))
    return encoded


def attributes(desc: Any) -> dict[str, Any]:
    """An OpDesc's attributes, with tuples for lists."""
    values = {}
    for attr in desc.attrs:
        if attr.type not in _FIELDS:
            raise ValueError(f"attribute {attr.name} has the unknown type {attr.type}")
        value = getattr(attr, _FIELDS[attr.type][0])
        values[attr.name] = value if isinstance(value, int | float | str) else tuple(value)
    return values


def slots(messages: Any) -> dict[str, tuple[str, ...]]:
    """An OpDesc's inputs or outputs, without the empty ones."""
    return {slot.parameter: tuple(slot.arguments) for slot in messages if slot.arguments}


def unsupported_parts(desc: Any) -> Iterator[str]:
    """Name whatever keeps an OpDesc from running here with Paddle's results."""
    kind = _known_ops().get(desc.type)
    if kind is None:
        yield f"op {desc.type}"
        return
    for slot in sorted(slots(desc.inputs).keys() - {slot.name for slot in kind.inputs}):
        yield f"input {slot} of op {desc.type}"
    for name, value in attributes(desc).items():
        if name not in kind.attr_names and not dialect.has_no_effect(kind, name, value):
            yield f"{name}={value!r:.40} of op {desc.type}"


def decode(desc: Any) -> tuple[Op, Names, Names]:
    """The op, inputs and outputs of an OpDesc that has no unsupported parts."""
    kind = _known_ops().get(desc.type)
    assert kind is not None
    stored = attributes(desc)
    if stored.get("str_value"):
        stored["value"] = float(stored["str_value"])
    attrs = {name: _checked(kind, name, stored[name]) for name in kind.attr_names if name in stored}
    inputs, outputs = _in_order(kind.inputs, desc.inputs), _in_order(kind.outputs, desc.outputs)
    for slot, names in zip(kind.inputs, inputs, strict=True):
        if not (names or slot.optional):
            raise ValueError(f"its input {slot.name} is missing")
    return kind(**attrs), inputs, outputs


def _in_order(declared: tuple[Slot, ...], messages: Any) -> Names:
    found = slots(messages)
    for slot in declared:
        if len(found.get(slot.name, ())) > 1 and not slot.variadic:
            raise ValueError(f"its slot {slot.name} takes one variable, not several")
    return tuple(found.get(slot.name, ()) for slot in declared)


def _checked(kind: type[Op], name: str, value: Any) -> Any:
    field = dialect.field_for(kind, name)
    if isinstance(value, tuple) == (len(field) == 1) or isinstance(value, str) != (field == "s"):
        raise ValueError(f"its attribute {name} cannot be {value!r:.40}")
    return value
