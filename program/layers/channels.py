"""Layers that normalise, weight or move the channels of images."""

from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.initializers import Constant, Normal
from feedline.program.layers.layer import Layer, apply, detached, listed
from feedline.program.layers.windows import PerAxis, checked_format, per_axis
from feedline.program.ops.base import product
from feedline.program.ops.image import channels, norms
from feedline.program.ops.image.unfold import Unfold
from feedline.program.param_attr import AttrLike


def _normalized(
    layer: Layer, op: norms.PerImageNorm, x: Variable, param_attr: AttrLike, bias_attr: AttrLike
) -> Variable:
    shape = [x.shape[op.grouping(x.shape)[0]]]
    scale, bias = (
        None if attr is False else layer.parameter(attr, shape, x.dtype, Constant(start), not start)
        for attr, start in ((param_attr, 1.0), (bias_attr, 0.0))
    )
    return layer.result(op, x, scale, bias)


@export("layers.nn")
def instance_norm(
    input: Variable,
    epsilon: float = 1e-5,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    name: str | None = None,
) -> Variable:
    op = norms.InstanceNorm(epsilon=float(epsilon))
    return _normalized(Layer(op.type, name), op, input, param_attr, bias_attr)


@export("layers.nn")
def group_norm(
    input: Variable,
    groups: int,
    epsilon: float = 1e-5,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    act: str | None = None,
    data_layout: str = "NCHW",
    name: str | None = None,
) -> Variable:
    """As in Paddle, it has a scale only if given `param_attr`, and a bias only with `bias_attr`."""
    layer, layout = Layer("group_norm", name), checked_format(data_layout)
    op = norms.GroupNorm(groups=groups, epsilon=float(epsilon), data_layout=layout)
    y = _normalized(layer, op, input, param_attr or False, bias_attr or False)
    return layer.activate(y, act)


@export("layers.nn")
def spectral_norm(
    weight: Variable,
    dim: int = 0,
    power_iters: int = 1,
    eps: float = 1e-12,
    name: str | None = None,
) -> Variable:
    """`weight` over its largest singular value, as a matrix with axis `dim` as its rows."""
    layer, rows = Layer("spectral_norm", name), weight.shape[dim]
    vectors = [
        detached(layer.parameter(None, [size], weight.dtype, Normal()))
        for size in (rows, product(weight.shape) // rows)
    ]
    op = norms.SpectralNorm(dim=dim, power_iters=power_iters, eps=float(eps))
    return layer.result(op, weight, *vectors)


@export("layers.nn")
def lrn(
    input: Variable,
    n: int = 5,
    k: float = 1.0,
    alpha: float = 1e-4,
    beta: float = 0.75,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Variable:
    """input / (k + alpha * the sum of squares over n channels) ** beta"""
    op = norms.LocalResponseNorm(
        n=n,
        k=float(k),
        alpha=float(alpha),
        beta=float(beta),
        data_format=checked_format(data_format),
    )
    return apply(op, input, name=name)


@export("layers.nn")
def affine_channel(
    x: Variable,
    scale: Variable | None = None,
    bias: Variable | None = None,
    data_layout: str = "NCHW",
    name: str | None = None,
    act: str | None = None,
) -> Variable:
    op = channels.AffineChannel(data_layout=checked_format(data_layout))
    return apply(op, x, scale, bias, name=name, act=act)


@export("layers.nn")
def shuffle_channel(x: Variable, group: int, name: str | None = None) -> Variable:
    return apply(channels.ShuffleChannel(group=group), x, name=name)


@export("layers.nn")
def pixel_shuffle(x: Variable, upscale_factor: int) -> Variable:
    return apply(channels.PixelShuffle(upscale_factor=upscale_factor), x)


@export("layers.nn")
def space_to_depth(x: Variable, blocksize: int, name: str | None = None) -> Variable:
    return apply(channels.SpaceToDepth(blocksize=blocksize), x, name=name)


@export("layers.nn")
def temporal_shift(
    x: Variable, seg_num: int, shift_ratio: float = 0.25, name: str | None = None
) -> Variable:
    op = channels.TemporalShift(seg_num=seg_num, shift_ratio=float(shift_ratio))
    return apply(op, x, name=name)


@export("layers.nn")
def unfold(
    x: Variable,
    kernel_sizes: PerAxis,
    strides: PerAxis = 1,
    paddings: PerAxis = 0,
    dilations: PerAxis = 1,
    name: str | None = None,
) -> Variable:
    """[images, channels * window, places]. Four `paddings` are top, left, bottom and right."""
    sides = listed(paddings)
    if len(sides) not in (1, 2, 4) or min(sides) < 0:
        raise ValueError(f"paddings must be one, two or four widths, not {paddings!r}.")
    op = Unfold(
        kernel_sizes=per_axis(kernel_sizes, "kernel_sizes"),
        strides=per_axis(strides, "strides"),
        paddings=sides * (4 // len(sides)),
        dilations=per_axis(dilations, "dilations"),
    )
    return apply(op, x, name=name)
