"""One operator to and from its OpDesc message."""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from feedline.program.dtypes import numpy_dtype, var_type
from feedline.program.formats import dialect, schema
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
_SINGLE = "b", "block_idx", "f", "i", "l", "s"

_known_ops = functools.cache(dialect.stored_types)


def encode(
    op_type: str,
    inputs: Mapping[str, Sequence[str]],
    outputs: Mapping[str, Sequence[str]],
    attrs: list[Any],
    role: int = 0,
) -> Any:
    """Make an OpDesc."""
    return schema.message(
        "OpDesc",
        type=op_type,
        inputs=[{"parameter": slot, "arguments": names} for slot, names in inputs.items()],
        outputs=[{"parameter": slot, "arguments": names} for slot, names in outputs.items()],
        attrs=[*attrs, encode_attribute("op_role", "i", role)],
    )


def encode_attribute(name: str, field: str, value: Any) -> Any:
    """Make an Attr message that holds `value` in `field`."""
    item = _FIELDS[_CODES[field]][1]
    stored = item(value) if field in _SINGLE else [item(each) for each in value]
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


def unsupported_parts(
    op_type: str, inputs: Iterable[str], attrs: Mapping[str, Any]
) -> Iterator[str]:
    """Name whatever keeps an op of Paddle's from running here with Paddle's results."""
    if (kind := _known_ops().get(op_type)) is None:
        yield f"op {op_type}"
        return
    for slot in sorted(set(inputs) - {slot.name for slot in kind.inputs} - set(kind.cache_inputs)):
        yield f"input {slot} of op {op_type}"
    for name, value in attrs.items():
        if name not in kind.attr_names and not dialect.has_no_effect(kind, name, value):
            yield f"{name}={value!r:.40} of op {op_type}"


def build(op_type: str, inputs: Iterable[str], attrs: Mapping[str, Any]) -> Op:
    """The op that Paddle means by a type and attributes, from a file or from a script."""
    stored = {name: _stored(name, value) for name, value in attrs.items() if value is not None}
    if missing := list(unsupported_parts(op_type, inputs, stored)):
        raise NotImplementedError(f"feedline does not support {'; '.join(missing)}.")
    kind = op_class(op_type)
    if stored.get("str_value"):
        stored["value"] = float(stored["str_value"])
    return kind(**{n: _checked(kind, n, stored[n]) for n in kind.attr_names if n in stored})


def op_class(op_type: str) -> type[Op]:
    return _known_ops()[op_type]


def in_order(declared: tuple[Slot, ...], found: Mapping[str, list[Any]]) -> list[list[Any]]:
    for slot in declared:
        if len(found.get(slot.name, ())) > 1 and not slot.variadic:
            raise ValueError(f"its slot {slot.name} takes one variable, not several")
    return [found.get(slot.name, []) for slot in declared]


def _stored(name: str, value: Any) -> Any:
    """A script's value as a file would hold it."""
    if name.endswith("dtype") and not isinstance(value, int):
        return var_type(value)
    value = value.tolist() if hasattr(type(value), "tolist") else getattr(value, "idx", value)
    return tuple(value) if isinstance(value, list) else value


def _checked(kind: type[Op], name: str, value: Any) -> Any:
    field = dialect.field_for(kind, name)
    if isinstance(value, tuple) == (field in _SINGLE) or isinstance(value, str) != (field == "s"):
        raise ValueError(f"its attribute {name} cannot be {value!r:.40}")
    return value
