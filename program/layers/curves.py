"""The rarer layers that apply a function to each element."""

from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.initializers import Constant
from feedline.program.layers.activations import unary
from feedline.program.layers.layer import Layer, apply
from feedline.program.ops import curves, gaussian
from feedline.program.ops.image.channels import MaxOut, PRelu
from feedline.program.param_attr import AttrLike

acos = unary(curves.Acos)
asin = unary(curves.Asin)
atan = unary(curves.Atan)
tanh_shrink = unary(curves.TanhShrink)


def _given(**attrs: float | None) -> dict[str, float]:
    return {name: float(value) for name, value in attrs.items() if value is not None}


@export("layers.ops")
def gelu(x: Variable, approximate: bool = False) -> Variable:
    return apply(gaussian.Gelu(approximate=bool(approximate)), x)


@export("layers.ops")
def erf(x: Variable) -> Variable:
    return apply(gaussian.Erf(), x)


@export("layers.nn")
def log1p(x: Variable, out: Variable | None = None, name: str | None = None) -> Variable:
    return apply(curves.Log1p(), x, out=out, name=name)


@export("layers.ops")
def hard_shrink(x: Variable, threshold: float | None = None) -> Variable:
    return apply(curves.HardShrink(**_given(threshold=threshold)), x)


@export("layers.ops")
def softshrink(x: Variable, alpha: float | None = None) -> Variable:
    return apply(curves.SoftShrink(**_given(**{"lambda": alpha})), x)


@export("layers.nn")
def brelu(
    x: Variable, t_min: float = 0.0, t_max: float = 24.0, name: str | None = None
) -> Variable:
    return apply(curves.BRelu(t_min=float(t_min), t_max=float(t_max)), x, name=name)


@export("layers.nn")
def soft_relu(x: Variable, threshold: float = 40.0, name: str | None = None) -> Variable:
    return apply(curves.SoftRelu(threshold=float(threshold)), x, name=name)


@export("layers.nn")
def selu(
    x: Variable, scale: float | None = None, alpha: float | None = None, name: str | None = None
) -> Variable:
    return apply(curves.Selu(**_given(scale=scale, alpha=alpha)), x, name=name)


@export("layers.nn")
def mish(x: Variable, threshold: float = 20, name: str | None = None) -> Variable:
    return apply(curves.Mish(threshold=float(threshold)), x, name=name)


@export("layers.nn")
def stanh(
    x: Variable, scale_a: float = 0.67, scale_b: float = 1.7159, name: str | None = None
) -> Variable:
    return apply(curves.STanh(scale_a=float(scale_a), scale_b=float(scale_b)), x, name=name)


@export("layers.nn")
def prelu(x: Variable, mode: str, param_attr: AttrLike = None, name: str | None = None) -> Variable:
    """Learns the slope below zero: one for "all", or one for each "channel" or "element"."""
    shapes = {"all": [1], "channel": [1, *x.shape[1:2], 1, 1], "element": [1, *x.shape[1:]]}
    if mode not in shapes:
        raise ValueError(f"prelu's mode must be 'all', 'channel' or 'element', not {mode!r}.")
    layer = Layer("prelu", name)
    slope = layer.parameter(param_attr, shapes[mode], x.dtype, Constant(0.25))
    return layer.result(PRelu(mode=mode), x, slope)


@export("layers.nn")
def maxout(x: Variable, groups: int, name: str | None = None, axis: int = 1) -> Variable:
    return apply(MaxOut(groups=groups, axis=3 if axis == -1 else axis), x, name=name)
