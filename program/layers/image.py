"""Layers for batches of images."""

from collections.abc import Sequence
from typing import Any

from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.initializers import Constant, Normal
from feedline.program.layers.layer import Layer
from feedline.program.ops.image import conv
from feedline.program.ops.image.batch_norm import BatchNorm
from feedline.program.ops.image.pool import Pool2d
from feedline.program.param_attr import AttrLike, ParamAttr, to_param_attr

Pair = int | Sequence[int]
Padding = int | str | Sequence[Any]


@export("layers.nn")
def conv2d(
    input: Variable,
    num_filters: int,
    filter_size: Pair,
    stride: Pair = 1,
    padding: Padding = 0,
    dilation: Pair = 1,
    groups: int | None = None,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    use_cudnn: bool = True,
    act: str | None = None,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Variable:
    channels, axis = _channels(input, data_format, groups)
    depthwise = channels == groups and num_filters % channels == 0 and not use_cudnn
    op = (conv.DepthwiseConv2d if depthwise else conv.Conv2d)(
        dilations=_pair(dilation, "dilation"),
        groups=groups or 1,
        **_window(stride, padding, data_format),
    )
    layer, (height, width) = Layer(op.type, name), _pair(filter_size, "filter_size")
    spread = Normal(0.0, (2 / (height * width * channels)) ** 0.5)
    shape = [num_filters, channels // op.groups, height, width]
    y = layer.apply(op, input, layer.parameter(param_attr, shape, input.dtype, spread))
    return layer.activate(layer.add_bias(y, bias_attr, axis, axis + 1), act)


@export("layers.nn")
def conv2d_transpose(
    input: Variable,
    num_filters: int,
    output_size: Pair | None = None,
    filter_size: Pair | None = None,
    padding: Padding = 0,
    stride: Pair = 1,
    dilation: Pair = 1,
    groups: int | None = None,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    use_cudnn: bool = True,
    act: str | None = None,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Variable:
    """Without `filter_size`, the filter is as large as it takes to give `output_size`."""
    channels, axis = _channels(input, data_format, groups)
    depthwise = channels == groups == num_filters and not use_cudnn
    op = (conv.DepthwiseConv2dTranspose if depthwise else conv.Conv2dTranspose)(
        dilations=_pair(dilation, "dilation"),
        groups=groups or 1,
        output_size=() if output_size is None else _pair(output_size, "output_size"),
        **_window(stride, padding, data_format),
    )
    if filter_size is None:
        filter_size = _filter_for_output(op, input)
    layer = Layer(op.type, name)
    shape = [channels, num_filters // op.groups, *_pair(filter_size, "filter_size")]
    y = layer.apply(op, input, layer.parameter(param_attr, shape, input.dtype))
    return layer.activate(layer.add_bias(y, bias_attr, axis, axis + 1), act)


@export("layers.nn")
def pool2d(
    input: Variable,
    pool_size: Pair = -1,
    pool_type: str = "max",
    pool_stride: Pair = 1,
    pool_padding: Padding = 0,
    global_pooling: bool = False,
    use_cudnn: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
    exclusive: bool = True,
    data_format: str = "NCHW",
) -> Variable:
    if pool_type not in ("max", "avg"):
        raise ValueError(f"pool_type must be 'max' or 'avg', not {pool_type!r}.")
    op = Pool2d(
        pooling_type=pool_type,
        ksize=(1, 1) if global_pooling else _pair(pool_size, "pool_size"),
        global_pooling=global_pooling,
        ceil_mode=ceil_mode,
        exclusive=exclusive,
        **_window(1 if global_pooling else pool_stride, pool_padding, data_format),
    )
    if ceil_mode and op.padding_algorithm == "VALID":
        raise ValueError(
            "pool_padding='VALID' allows no partial window, so ceil_mode must be False."
        )
    pooled: Variable = Layer("pool2d", name).apply(op, input)
    return pooled


@export("layers.nn")
def batch_norm(
    input: Variable,
    act: str | None = None,
    is_test: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    data_layout: str = "NCHW",
    in_place: bool = False,
    name: str | None = None,
    moving_mean_name: str | None = None,
    moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True,
    use_global_stats: bool = False,
) -> Variable:
    if isinstance(momentum, Variable):
        raise NotImplementedError("batch_norm(momentum=Variable) is not supported. Pass a number.")
    if param_attr is False or bias_attr is False:
        raise ValueError(
            "batch_norm always has a scale and a bias. Freeze them with trainable=False."
        )
    op = BatchNorm(
        momentum=float(momentum),
        epsilon=float(epsilon),
        is_test=bool(is_test),
        use_global_stats=use_global_stats,
        data_layout=_checked_format(data_layout),
    )
    layer, dtype = Layer("batch_norm", name), input.dtype
    shape = [input.shape[op.channel_axis(len(input.shape))]]
    scale = layer.parameter(to_param_attr(param_attr), shape, dtype, Constant(1.0))
    bias = layer.parameter(bias_attr, shape, dtype, is_bias=True)
    moving = [
        layer.parameter(ParamAttr(chosen, trainable=False), shape, dtype, Constant(start))
        for chosen, start in ((moving_mean_name, 0.0), (moving_variance_name, 1.0))
    ]
    layer.temporary_name(), layer.temporary_name()  # Paddle's saved statistics: Y is its tmp_2
    y, _, _ = layer.apply(op, input, scale, bias, *moving, out=(None, *moving))
    return layer.activate(y, act)


def _checked_format(data_format: str) -> str:
    if data_format not in ("NCHW", "NHWC"):
        raise ValueError(f"The data format must be 'NCHW' or 'NHWC', not {data_format!r}.")
    return data_format


def _channels(input: Variable, data_format: str, groups: int | None) -> tuple[int, int]:
    """How many channels the input has, and on which axis."""
    axis = 3 if _checked_format(data_format) == "NHWC" else 1
    if not isinstance(input, Variable) or len(input.shape) != 4 or input.shape[axis] < 0:
        raise ValueError(
            f"Expected {data_format} images with a known channel count, not {input!r}."
        )
    if input.shape[axis] % (groups or 1):
        raise ValueError(f"{input.shape[axis]} channels cannot be split into {groups} groups.")
    return input.shape[axis], axis


def _pair(value: Any, name: str) -> tuple[int, int]:
    pair = tuple(value) if isinstance(value, list | tuple) else (value, value)
    if len(pair) != 2 or not all(hasattr(size, "__index__") and size > 0 for size in pair):
        raise ValueError(f"{name} must be one or two positive whole numbers, not {value!r}.")
    return int(pair[0]), int(pair[1])


def _window(stride: Pair, padding: Padding, data_format: str) -> dict[str, Any]:
    """The attributes that all window ops share."""
    attrs: dict[str, Any] = {
        "strides": _pair(stride, "stride"),
        "data_format": _checked_format(data_format),
    }
    if isinstance(padding, str) and padding.upper() in ("SAME", "VALID"):
        return attrs | {"padding_algorithm": padding.upper()}
    sides: list[Any] = list(padding) if isinstance(padding, list | tuple) else [padding] * 2
    if len(sides) == 4 and all(isinstance(side, list | tuple) for side in sides):
        channels, batch = sides.pop(3 if data_format == "NHWC" else 1), sides.pop(0)
        sides = [] if any([*batch, *channels]) else [*sides[0], *sides[1]]
    if len(sides) not in (2, 4) or not all(hasattr(s, "__index__") and s >= 0 for s in sides):
        raise ValueError(
            "padding must be 'SAME', 'VALID', one, two or four sizes, or a pair of sizes for each "
            f"axis with none on the batch and the channels, not {padding!r}."
        )
    return attrs | {"paddings": tuple(map(int, sides))}


def _filter_for_output(op: conv.Conv2dTranspose, input: Variable) -> list[int]:
    if not op.output_size:
        raise ValueError("conv2d_transpose needs filter_size or output_size.")
    sizes = []
    for axis, steps in enumerate(op.nchw_shape(input.shape)[2:]):
        padding = sum(op.padding(axis, steps, 1))
        reach = op.output_size[axis] - (steps - 1) * op.strides[axis] + padding
        sizes.append((reach - 1) // op.dilations[axis] + 1)
    return sizes
