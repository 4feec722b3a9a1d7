"""What every layer function does: name things, make parameters and apply ops."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from feedline.program import unique_name
from feedline.program.dtypes import DTypeLike, numpy_dtype
from feedline.program.graph import (
    Block,
    Parameter,
    Variable,
    default_main_program,
    default_startup_program,
)
from feedline.program.initializers import Constant, Initializer, Xavier
from feedline.program.ops import activations, curves, elementwise, gaussian, reductions  # noqa: F401
from feedline.program.ops.base import OPS, Op
from feedline.program.ops.sequence.pooling import SequenceSoftmax
from feedline.program.param_attr import AttrLike, ParamAttr, WeightNormParamAttr, to_param_attr

_KINDS = activations.Activation, SequenceSoftmax
ACTIVATIONS = {name: op for name, op in OPS.items() if issubclass(op, _KINDS)}


class Layer:
    """One call of a layer function. `kind` is the prefix that Paddle names its variables with."""

    def __init__(self, kind: str, name: str | None = None, block: Block | None = None) -> None:
        self.name = unique_name.generate(kind) if name is None else name
        self.block = block or default_main_program().current_block()

    def apply(
        self, op: Op, *inputs: Any, out: Any = None, names: Iterable[str] = (), first: bool = False
    ) -> Any:
        """Add `op` and return its outputs: those given in `out`, and new variables for the rest.

        The new ones are called by `names` while those last, and are numbered after that.
        """
        fresh = itertools.chain(names, iter(self.temporary_name, None))
        return self.block.apply(op, inputs, fresh.__next__, out, first)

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
    ) -> Variable:
        """A parameter. Of layers that share a name, the first sets its initializer and the last
        how it is trained, as in Paddle.
        """
        attr = to_param_attr(attr)
        name = attr.name or unique_name.generate(f"{self.name}.{'b' if is_bias else 'w'}")
        if isinstance(attr, WeightNormParamAttr):
            direction = self.parameter(attr.part(f"{name}_v"), shape, dtype, default, is_bias)
            return self._rescaled(direction, attr.part(f"{name}_g"), attr.dim)
        home = self.block.program.global_block()
        parameter = Parameter(
            home,
            name,
            shape,
            dtype,
            trainable=attr.trainable,
            learning_rate=attr.learning_rate,
            regularizer=attr.regularizer,
            do_model_average=attr.do_model_average,
        )
        if (existing := home.vars.get(name)) is not None and existing.spec != parameter.spec:
            raise ValueError(
                f"Parameter {name!r} is shared, but was made as {existing!r} and is now wanted as "
                f"{parameter!r}. Give one another name.\n  It was first made at {existing.origin}"
            )
        drawn = not is_bias and numpy_dtype(dtype).kind == "f"
        initialize(parameter, attr.initializer or default or (Xavier() if drawn else Constant()))
        added: Parameter = home.add(parameter)
        return added

    def _rescaled(self, direction: Variable, attr: ParamAttr, dim: int | None) -> Variable:
        """`direction` at a length that is a new parameter, which starts as its own."""
        rank = len(direction.shape)
        axes = [axis for axis in range(rank) if dim is None or axis != dim % rank]

        def length(block: Block, x: Variable, out: Variable | None = None) -> Variable:
            layer = Layer("weight_norm", block=block)
            squares = layer.result(activations.Square(), x)
            # Paddle sums wrongly over a list of all axes, and may run what is saved here.
            op = reductions.ReduceSum(dim=axes, keep_dim=True, reduce_all=len(axes) == rank)
            total = layer.result(op, squares)
            return layer.result(activations.Sqrt(), total, out=out)

        own, startup = length(self.block, direction), default_startup_program().global_block()
        attr.initializer = Constant()
        wanted = self.parameter(attr, own.shape, own.dtype)
        length(startup, startup.var(direction.name), startup.var(wanted.name))
        factor = self.result(elementwise.Divide(), wanted, own)
        return self.result(elementwise.Multiply(), direction, factor)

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
