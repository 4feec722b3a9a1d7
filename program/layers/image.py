"""Layers for batches of images."""

from typing import Any

from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.initializers import Constant
from feedline.program.layers import windows
from feedline.program.layers.layer import Layer, apply
from feedline.program.layers.windows import Padding, PerAxis, per_axis
from feedline.program.ops.image import conv
from feedline.program.ops.image.batch_norm import BatchNorm
from feedline.program.ops.image.pool import Pool2d
from feedline.program.param_attr import AttrLike, ParamAttr, to_param_attr


@export("layers.nn")
def conv2d(
    input: Variable,
    num_filters: int,
    filter_size: PerAxis,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int | None = None,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    use_cudnn: bool = True,
    act: str | None = None,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Variable:
    channels = windows.channels_of(input, data_format, groups)
    depthwise = channels == groups and num_filters % channels == 0 and not use_cudnn
    op = (conv.DepthwiseConv2d if depthwise else conv.Conv2d)(
        dilations=per_axis(dilation, "dilation"),
        groups=groups or 1,
        **windows.window(stride, padding, data_format),
    )
    shape = [num_filters, channels // op.groups, *per_axis(filter_size, "filter_size")]
    return windows.convolve(op, input, shape, param_attr, bias_attr, act, name)


@export("layers.nn")
def conv2d_transpose(
    input: Variable,
    num_filters: int,
    output_size: PerAxis | None = None,
    filter_size: PerAxis | None = None,
    padding: Padding = 0,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    groups: int | None = None,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    use_cudnn: bool = True,
    act: str | None = None,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Variable:
    """Without `filter_size`, the filter is as large as it takes to give `output_size`."""
    channels = windows.channels_of(input, data_format, groups)
    depthwise = channels == groups == num_filters and not use_cudnn
    op = (conv.DepthwiseConv2dTranspose if depthwise else conv.Conv2dTranspose)(
        dilations=per_axis(dilation, "dilation"),
        groups=groups or 1,
        output_size=() if output_size is None else per_axis(output_size, "output_size"),
        **windows.window(stride, padding, data_format),
    )
    if filter_size is None:
        filter_size = windows.filter_for_output(op, input, data_format)
    shape = [channels, num_filters // op.groups, *per_axis(filter_size, "filter_size")]
    return windows.convolve(op, input, shape, param_attr, bias_attr, act, name)


@export("layers.nn")
def pool2d(
    input: Variable,
    pool_size: PerAxis = -1,
    pool_type: str = "max",
    pool_stride: PerAxis = 1,
    pool_padding: Padding = 0,
    global_pooling: bool = False,
    use_cudnn: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
    exclusive: bool = True,
    data_format: str = "NCHW",
) -> Variable:
    op = Pool2d(
        exclusive=exclusive,
        **windows.pooling(pool_type, pool_size, global_pooling, ceil_mode, pool_padding),
        **windows.window(1 if global_pooling else pool_stride, pool_padding, data_format),
    )
    return apply(op, input, name=name)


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
        data_layout=windows.checked_format(data_layout),
    )
    layer, dtype = Layer("batch_norm", name), input.dtype
    shape = [input.shape[op.channel_axis(len(input.shape))]]
    scale = layer.parameter(to_param_attr(param_attr), shape, dtype, Constant(1.0))
    bias = layer.parameter(bias_attr, shape, dtype, is_bias=True)
    frozen: dict[str, Any] = {
        "trainable": False,
        "do_model_average": do_model_average_for_mean_and_var,
    }
    moving = [
        layer.parameter(ParamAttr(chosen, **frozen), shape, dtype, Constant(start))
        for chosen, start in ((moving_mean_name, 0.0), (moving_variance_name, 1.0))
    ]
    layer.temporary_name(), layer.temporary_name()  # Paddle's saved statistics: Y is its tmp_2
    y, _, _ = layer.apply(op, input, scale, bias, *moving, out=(None, *moving))
    return layer.activate(y, act)
