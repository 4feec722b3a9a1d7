"""What every layer function does: name things, make parameters and apply ops."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from feedline.program import unique_name
from feedline.program.dtypes import DTypeLike, numpy_dtype
from feedline.program.errors import op_error, user_origin
from feedline.program.graph import (
    Block,
    Parameter,
    Variable,
    default_main_program,
    default_startup_program,
)
from feedline.program.graph.operator import as_arguments, by_slot
from feedline.program.initializers import Constant, Initializer, Xavier
from feedline.program.ops import activations, elementwise
from feedline.program.ops.base import OPS, Op
from feedline.program.param_attr import AttrLike, to_param_attr

ACTIVATIONS = {name: op for name, op in OPS.items() if op.__module__ == activations.__name__}


class Layer:
    """One call of a layer function. `kind` is the prefix that Paddle names its variables with."""

    def __init__(self, kind: str, name: str | None = None, block: Block | None = None) -> None:
        self.name = unique_name.generate(kind) if name is None else name
        self.block = block or default_main_program().global_block()

    def apply(
        self, op: Op, *inputs: Any, out: Any = None, names: Iterable[str] = (), first: bool = False
    ) -> Any:
        """Add `op` and return its outputs: those given in `out`, and new variables for the rest.

        The new ones are called by `names` while those last, and are numbered after that.
        """
        groups = by_slot(op.inputs, inputs)
        for slot, group in zip(op.inputs, groups, strict=True):
            if not (group or slot.optional) or not all(isinstance(v, Variable) for v in group):
                found = ", ".join(type(value).__name__ for value in group) or "nothing"
                raise TypeError(f"{op.type}: input {slot.name} must be a Variable, not {found}.")
        try:
            specs = op.infer(*as_arguments(op.inputs, [[v.spec for v in g] for g in groups]))
        except ValueError as error:
            raise op_error(op.type, user_origin(), error) from None
        fresh = itertools.chain(names, iter(self.temporary_name, None))
        made = by_slot(op.outputs, out)
        for variables, group in zip(made, by_slot(op.outputs, specs), strict=True):
            for var, spec in zip(variables, group, strict=False):
                if not (var.persistable and var.shape):  # state stays as it was declared
                    var.shape, var.numpy_dtype, var.lod_level, var.type = spec
            variables += [self.block.create_var(next(fresh), *s) for s in group[len(variables) :]]
        outputs = tuple(as_arguments(op.outputs, made))
        self.block.append(op, inputs, outputs, first)
        return outputs[0] if len(outputs) == 1 else outputs

    def result(self, op: Op, *inputs: Any, **options: Any) -> Variable:
        """As `apply`, but return only the first output."""
        outputs = self.apply(op, *inputs, **options)
        first: Variable = outputs[0] if len(op.outputs) > 1 else outputs
        return first

    def temporary_name(self) -> str:
        return unique_name.generate(f"{self.name}.tmp")

    def parameter(
        self,
        attr: AttrLike,
        shape: Sequence[int],
        dtype: DTypeLike,
        default: Initializer | None = None,
        is_bias: bool = False,
    ) -> Parameter:
        """A parameter. Of layers that share a name, the first sets its initializer and the last
        how it is trained, as in Paddle.
        """
        attr = to_param_attr(attr)
        name = attr.name or unique_name.generate(f"{self.name}.{'b' if is_bias else 'w'}")
        parameter = Parameter(
            self.block,
            name,
            shape,
            dtype,
            trainable=attr.trainable,
            learning_rate=attr.learning_rate,
            regularizer=attr.regularizer,
        )
        if (existing := self.block.vars.get(name)) is not None and existing.spec != parameter.spec:
            raise ValueError(
                f"Parameter {name!r} is shared, but was made as {existing!r} and is now wanted as "
                f"{parameter!r}. Give one another name.\n  It was first made at {existing.origin}"
            )
        drawn = not is_bias and numpy_dtype(dtype).kind == "f"
        initialize(parameter, attr.initializer or default or (Xavier() if drawn else Constant()))
        return self.block.add(parameter)

    def add_bias(self, x: Variable, attr: AttrLike, start: int, end: int | None = None) -> Variable:
        """Add a bias that spans axes `start` to `end`, unless `attr` is False."""
        if attr is False:
            return x
        bias = self.parameter(attr, x.shape[start:end], x.dtype, is_bias=True)
        return self.result(elementwise.Add(axis=start), x, bias)

    def activate(self, x: Variable, act: str | None) -> Variable:
        if act is None:
            return x
        if not isinstance(act, str) or act not in ACTIVATIONS:
            raise NotImplementedError(
                f"act={act!r} is not supported. Use one of {', '.join(sorted(ACTIVATIONS))}."
            )
        return self.result(ACTIVATIONS[act](), x)


def apply(
    op: Op, *inputs: Any, name: str | None = None, act: str | None = None, out: Any = None
) -> Variable:
    """A layer that is a single op, is named after it and returns its first output."""
    layer = Layer(op.type, name)
    return layer.activate(layer.result(op, *inputs, out=out), act)


def detached(var: Variable) -> Variable:
    var.stop_gradient = True
    return var


def listed(value: Any) -> list[Any]:
    """An argument that may be one item or several."""
    return list(value) if isinstance(value, list | tuple | range) else [value]


def initialize(var: Variable, initializer: Initializer) -> None:
    """Have the startup program set `var`, unless it already does."""
    startup = default_startup_program().global_block()
    if not startup.has_var(var.name) or not any(
        var.name in operator.output_arg_names for operator in startup.ops
    ):
        initializer(startup.adopt(var), startup)


def state(
    name: str, shape: Sequence[int], dtype: DTypeLike, value: float, **flags: Any
) -> Variable:
    """A persistable variable of the main program that starts out filled with `value`."""
    block = default_main_program().global_block()
    var = block.create_var(name, shape, dtype, persistable=True, stop_gradient=True, **flags)
    initialize(var, Constant(value))
    return var
