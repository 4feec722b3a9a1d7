"""Layers that apply a function to each element."""

from typing import Protocol

from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.layer import apply
from feedline.program.ops import activations as ops


class Unary(Protocol):
    def __call__(self, x: Variable, name: str | None = None) -> Variable: ...


def _layer(op: type[ops.Activation], module: str = "layers.ops") -> Unary:
    def layer(x: Variable, name: str | None = None) -> Variable:
        return apply(op(), x, name=name)

    layer.__name__ = layer.__qualname__ = op.type
    return export(module)(layer)


abs = _layer(ops.Abs)
ceil = _layer(ops.Ceil)
cos = _layer(ops.Cos)
exp = _layer(ops.Exp)
floor = _layer(ops.Floor)
log = _layer(ops.Log, "layers.nn")
logsigmoid = _layer(ops.LogSigmoid)
reciprocal = _layer(ops.Reciprocal)
relu = _layer(ops.Relu, "layers.nn")
round = _layer(ops.Round)
rsqrt = _layer(ops.Rsqrt)
sigmoid = _layer(ops.Sigmoid)
sign = _layer(ops.Sign, "layers.nn")
sin = _layer(ops.Sin)
softplus = _layer(ops.Softplus)
softsign = _layer(ops.Softsign)
sqrt = _layer(ops.Sqrt)
square = _layer(ops.Square)
tanh = _layer(ops.Tanh)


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
def pow(x: Variable, factor: float = 1.0, name: str | None = None) -> Variable:
    if isinstance(factor, Variable):
        raise NotImplementedError("pow(factor=Variable) is not supported. Use elementwise_pow.")
    return apply(ops.Pow(factor=float(factor)), x, name=name)
