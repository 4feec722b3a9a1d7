"""How an op's result moves when its inputs do, as more ops. Second derivatives follow from it."""

import functools
from collections.abc import Callable, Sequence

from feedline.program import unique_name
from feedline.program.errors import op_error
from feedline.program.graph import Block, Operator, Variable
from feedline.program.graph.operator import as_arguments
from feedline.program.ops.activations import Rsqrt
from feedline.program.ops.base import Op
from feedline.program.ops.elementwise import Add, Multiply
from feedline.program.ops.fill import FillLike
from feedline.program.ops.reductions import ReduceMean

Slots = list[list[Variable]]

# Linear in all their inputs together, and in each input by itself.
_LINEAR = frozenset().union(
    ("elementwise_add", "elementwise_sub", "sum", "concat", "stack", "assign", "cast"),
    ("reshape2", "flatten2", "squeeze2", "unsqueeze2", "transpose2", "slice", "expand", "gather"),
    ("mean", "reduce_sum", "reduce_mean", "bilinear_interp", "nearest_interp"),
)
_PRODUCTS = frozenset().union(
    ("elementwise_mul", "mul", "matmul", "bmm"),
    ("conv2d", "depthwise_conv2d", "conv2d_transpose", "depthwise_conv2d_transpose"),
)
_SLOPES: dict[str, Callable[[Operator, Variable, Variable], Variable]] = {
    "relu": lambda at, x, y: _positive(x),
    "leaky_relu": lambda at, x, y: _positive(x) * (1 - at.attr("alpha")) + at.attr("alpha"),
    "elu": lambda at, x, y: _positive(x) + (1 - _positive(x)) * (y + at.attr("alpha")),
    "sigmoid": lambda at, x, y: y * (1 - y),
    "tanh": lambda at, x, y: 1 - y * y,
    "square": lambda at, x, y: x * 2,
    "sqrt": lambda at, x, y: 0.5 / y,
    "exp": lambda at, x, y: y,
    "log": lambda at, x, y: 1 / x,
}


def tangent(block: Block, operator: Operator, moves: Sequence[Sequence[str]]) -> Variable:
    """Add the ops that give the result's move. `moves` names each input's, or has "" for none."""
    op, inputs = operator.op, [list(map(block.var, names)) for names in operator.inputs]
    moved = {slot: block.var(names[0]) for slot, names in enumerate(moves) if names and names[0]}
    x, y = inputs[0][0], block.var(operator.outputs[0][0])
    if op.type in _LINEAR or op.attrs.get("pooling_type") == "avg":
        for slot in op.grad_slots():
            pairs = zip(inputs[slot], moves[slot], strict=True)
            inputs[slot] = [block.var(move) if move else _still(var) for var, move in pairs]
        return _apply(op, inputs)
    if op.type in _PRODUCTS:
        terms = (_apply(op, _with(inputs, slot, move)) for slot, move in moved.items())
        return functools.reduce(Variable.__add__, terms)
    if op.type in _SLOPES:
        return moved[0] * _SLOPES[op.type](operator, x, y)
    if op.type == "scale" and moved.keys() == {0}:
        return _apply(type(op)(**op.attrs | {"bias": 0.0}), _with(inputs, 0, moved[0]))
    if op.type == "elementwise_div":
        top, bottom = (moved[i] if i in moved else _still(inputs[i][0]) for i in (0, 1))
        shrink = _apply(Multiply(axis=operator.attr("axis")), [[y], [bottom / inputs[1][0]]])
        return _apply(op, _with(inputs, 0, top)) - shrink
    if op.type == "instance_norm":
        return _instance_norm(operator.attr("epsilon"), inputs, moved)
    cause = (
        "the loss depends on its gradient, and it has no second derivatives. To treat that "
        "gradient as a constant, set its stop_gradient."
    )
    raise NotImplementedError(str(op_error(op.type, operator.origin, cause)))


def _instance_norm(epsilon: float, inputs: Slots, moved: dict[int, Variable]) -> Variable:
    def mean(value: Variable) -> Variable:
        return _apply(ReduceMean(dim=[*range(2, len(value.shape))], keep_dim=True), [[value]])

    (x,), scale, _ = inputs
    centred = x - mean(x)
    inverse = _apply(Rsqrt(), [[mean(centred * centred) + epsilon]])
    normal, move = centred * inverse, moved[0] if 0 in moved else _still(x)
    result = (move - mean(move) - normal * mean(move * normal)) * inverse
    if scale:
        result = _apply(Multiply(axis=1), [[result], scale])
    if 1 in moved:
        result += _apply(Multiply(axis=1), [[normal], [moved[1]]])
    return _apply(Add(axis=1), [[result], [moved[2]]]) if 2 in moved else result


def _apply(op: Op, inputs: Slots) -> Variable:
    block = inputs[0][0].block.program.current_block()
    arguments = tuple(as_arguments(op.inputs, inputs))
    outputs = block.apply(op, arguments, functools.partial(unique_name.generate, "tangent"))
    first: Variable = outputs[0] if len(op.outputs) > 1 else outputs
    return first


def _with(inputs: Slots, slot: int, value: Variable) -> Slots:
    return [*inputs[:slot], [value], *inputs[slot + 1 :]]


def _still(var: Variable) -> Variable:
    """Zeros for a float. Anything else is a size or an index, which stays as it is."""
    return _apply(FillLike(value=0.0), [[var]]) if var.numpy_dtype.kind == "f" else var


def _positive(x: Variable) -> Variable:
    return (x > 0).astype(x.dtype)
