"""Layers that give booleans. `cond` and `out` name a variable to write the result to."""

from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.layer import apply, detached
from feedline.program.ops import compare


@export("layers.control_flow")
def less_than(
    x: Variable, y: Variable, force_cpu: bool | None = None, cond: Variable | None = None
) -> Variable:
    return detached(apply(compare.LessThan(), x, y, out=cond))


@export("layers.control_flow")
def less_equal(x: Variable, y: Variable, cond: Variable | None = None) -> Variable:
    return detached(apply(compare.LessEqual(), x, y, out=cond))


@export("layers.control_flow")
def greater_than(x: Variable, y: Variable, cond: Variable | None = None) -> Variable:
    return detached(apply(compare.GreaterThan(), x, y, out=cond))


@export("layers.control_flow")
def greater_equal(x: Variable, y: Variable, cond: Variable | None = None) -> Variable:
    return detached(apply(compare.GreaterEqual(), x, y, out=cond))


@export("layers.control_flow")
def equal(x: Variable, y: Variable, cond: Variable | None = None) -> Variable:
    return detached(apply(compare.Equal(), x, y, out=cond))


@export("layers.control_flow")
def not_equal(x: Variable, y: Variable, cond: Variable | None = None) -> Variable:
    return detached(apply(compare.NotEqual(), x, y, out=cond))


@export("layers.nn")
def logical_and(
    x: Variable, y: Variable, out: Variable | None = None, name: str | None = None
) -> Variable:
    return apply(compare.LogicalAnd(), x, y, out=out, name=name)


@export("layers.nn")
def logical_or(
    x: Variable, y: Variable, out: Variable | None = None, name: str | None = None
) -> Variable:
    return apply(compare.LogicalOr(), x, y, out=out, name=name)


@export("layers.nn")
def logical_xor(
    x: Variable, y: Variable, out: Variable | None = None, name: str | None = None
) -> Variable:
    return apply(compare.LogicalXor(), x, y, out=out, name=name)


@export("layers.nn")
def logical_not(x: Variable, out: Variable | None = None, name: str | None = None) -> Variable:
    return apply(compare.LogicalNot(), x, out=out, name=name)
