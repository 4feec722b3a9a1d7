"""A node of the graph: an op applied to named variables."""

import enum
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from feedline.program.errors import Origin
from feedline.program.ops.base import Op, Slot, Spec
from feedline.program.unsupported import NamesWhatItLacks

Names = tuple[tuple[str, ...], ...]  # per slot; "" stands for a value that is left out
_REDUNDANT = "str_value", "infer_flags"  # attributes that follow from the others


class Role(enum.Enum):
    """Why an operator is there, as Paddle numbers it. A test clone keeps only the forward ones."""

    FORWARD = 0
    BACKWARD = 1
    OPTIMIZE = 2
    SCHEDULE = 16


@dataclass(frozen=True, eq=False, repr=False)
class Operator(NamesWhatItLacks):
    """Immutable, and refers to variables by name, so clones of a program can share it."""

    op: Op
    inputs: Names
    outputs: Names
    role: Role
    origin: Origin
    specs: tuple[tuple[Spec, ...], ...] = ()  # of the inputs, before any later op assigned to them

    def __deepcopy__(self, memo: object) -> "Operator":
        return self

    @property
    def type(self) -> str:
        return self.op.type

    @property
    def input_arg_names(self) -> list[str]:
        return list(_present(self.inputs))

    @property
    def output_arg_names(self) -> list[str]:
        return list(_present(self.outputs))

    @property
    def input_names(self) -> list[str]:
        return [slot.name for slot in self.op.inputs]

    @property
    def output_names(self) -> list[str]:
        return [slot.name for slot in self.op.outputs]

    @property
    def attr_names(self) -> list[str]:
        return list(self.op.attr_names)

    def input(self, name: str) -> list[str]:
        return list(_present((self.inputs[self.input_names.index(name)],)))

    def output(self, name: str) -> list[str]:
        return list(_present((self.outputs[self.output_names.index(name)],)))

    def attr(self, name: str) -> Any:
        return self.op.attrs[name]

    def has_attr(self, name: str) -> bool:
        return name in self.op.attr_names

    def all_attrs(self) -> dict[str, Any]:
        return self.op.attrs

    def __repr__(self) -> str:
        defaults = type(self.op)
        attrs = [
            f"{name}={_brief(value)}"
            for name, value in self.op.attrs.items()
            if repr(value) != repr(getattr(defaults, name, None)) and name not in _REDUNDANT
        ]
        # A gradient's other inputs repeat those of its forward operator.
        shown = self.op.forward.op.differentiable if isinstance(self.op, Gradient) else None
        inputs = self.inputs[:shown]
        arguments = ", ".join([*_present(inputs), *attrs])
        return f"{', '.join(_present(self.outputs))} = {self.type}({arguments})"


class Gradient(Op):
    """The one op that the backward pass is made of. It calls `grad` of a forward operator.

    Its inputs are the gradients of that operator's differentiable outputs, those outputs and its
    inputs. Its outputs are the gradients of those inputs.
    """

    def __init__(self, forward: Operator, frozen: Sequence[str] = ()) -> None:
        results, inputs = forward.op.outputs[: forward.op.differentiable], forward.op.inputs
        self.forward = forward
        self.frozen = frozen  # for an op with a block: the variables there that get no gradient
        vars(self).update(
            type=f"{forward.type}_grad",
            inputs=(*map(_gradient_of, results), *results, *inputs),
            outputs=tuple(map(_gradient_of, inputs)),
        )


def _gradient_of(slot: Slot) -> Slot:
    return slot._replace(name=f"{slot.name}@GRAD")


def by_slot(slots: tuple[Slot, ...], values: Any) -> list[list[Any]]:
    """An op's results, which are bare where that is unambiguous, as one list per slot."""
    values = values if type(values) is tuple else (values,)
    values += (None,) * (len(slots) - len(values))
    return [
        [] if value is None else list(value) if slot.variadic else [value]
        for slot, value in zip(slots, values, strict=True)
    ]


def as_arguments(slots: tuple[Slot, ...], values: list[list[Any]]) -> list[Any]:
    """The reverse: one list per slot as the arguments of an op's methods."""
    return [
        group if slot.variadic else group[0] if group else None
        for slot, group in zip(slots, values, strict=True)
    ]


def _present(names: Names) -> Iterator[str]:
    return (name for group in names for name in group if name)


def _brief(value: object) -> str:
    text = repr(list(value) if isinstance(value, tuple) else value)
    return text if len(text) <= 40 else f"{text[:37]}..."
