"""Layers that apply a function to each element."""

from typing import Protocol

from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.layer import apply, detached
from feedline.program.ops import activations as ops


class Unary(Protocol):
    def __call__(self, x: Variable, name: str | None = None) -> Variable: ...


def unary(op: type[ops.Activation], module: str = "layers.ops") -> Unary:
    def layer(x: Variable, name: str | None = None) -> Variable:
        return apply(op(), x, name=name)

    layer.__name__ = layer.__qualname__ = op.type
    return export(module)(layer)


abs = unary(ops.Abs)
ceil = unary(ops.Ceil)
cos = unary(ops.Cos)
exp = unary(ops.Exp)
floor = unary(ops.Floor)
log = unary(ops.Log, "layers.nn")
logsigmoid = unary(ops.LogSigmoid)
reciprocal = unary(ops.Reciprocal)
relu = unary(ops.Relu, "layers.nn")
round = unary(ops.Round)
rsqrt = unary(ops.Rsqrt)
sigmoid = unary(ops.Sigmoid)
sign = unary(ops.Sign, "layers.nn")
sin = unary(ops.Sin)
softplus = unary(ops.Softplus)
softsign = unary(ops.Softsign)
sqrt = unary(ops.Sqrt)
square = unary(ops.Square)
tanh = unary(ops.Tanh)


@export("layers.nn")
def softmax(
    input: Variable, use_cudnn: bool = False, name: str | None = None, axis: int = -1
) -> Variable:
    return apply(ops.Softmax(axis=axis), input, name=name)


@export("layers.nn")
def relu6(x: Variable, threshold: float = 6.0, name: str | None = None) -> Variable:
    return apply(ops.Relu6(threshold=float(threshold)), x, name=name)


@export("layers.nn")
def leaky_relu(x: Variable, alpha: float = 0.02, name: str | None = None) -> Variable:
    return apply(ops.LeakyRelu(alpha=float(alpha)), x, name=name)


@export("layers.ops")
def thresholded_relu(x: Variable, threshold: float | None = None) -> Variable:
    return apply(ops.ThresholdedRelu(threshold=1.0 if threshold is None else float(threshold)), x)


@export("layers.nn")
def elu(x: Variable, alpha: float = 1.0, name: str | None = None) -> Variable:
    return apply(ops.Elu(alpha=float(alpha)), x, name=name)


@export("layers.nn")
def hard_sigmoid(
    x: Variable, slope: float = 0.2, offset: float = 0.5, name: str | None = None
) -> Variable:
    return apply(ops.HardSigmoid(slope=float(slope), offset=float(offset)), x, name=name)


@export("layers.nn")
def swish(x: Variable, beta: float = 1.0, name: str | None = None) -> Variable:
    return apply(ops.Swish(beta=float(beta)), x, name=name)


@export("layers.nn")
def hard_swish(
    x: Variable,
    threshold: float = 6.0,
    scale: float = 6.0,
    offset: float = 3.0,
    name: str | None = None,
) -> Variable:
    op = ops.HardSwish(threshold=float(threshold), scale=float(scale), offset=float(offset))
    return apply(op, x, name=name)


@export("layers.nn")
def pow(x: Variable, factor: float | Variable = 1.0, name: str | None = None) -> Variable:
    if isinstance(factor, Variable):
        return apply(ops.Pow(), x, detached(factor), name=name)
    return apply(ops.Pow(factor=float(factor)), x, name=name)
