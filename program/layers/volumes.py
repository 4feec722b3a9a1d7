"""Layers for batches of volumes, such as clips of video."""

from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers import windows
from feedline.program.layers.layer import apply
from feedline.program.layers.windows import Padding, PerAxis, per_axis
from feedline.program.ops.image import volumes
from feedline.program.param_attr import AttrLike


@export("layers.nn")
def conv3d(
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
    data_format: str = "NCDHW",
) -> Variable:
    channels = windows.channels_of(input, data_format, groups, 3)
    op = volumes.Conv3d(
        dilations=per_axis(dilation, "dilation", 3),
        groups=groups or 1,
        **windows.window(stride, padding, data_format, 3),
    )
    shape = [num_filters, channels // op.groups, *per_axis(filter_size, "filter_size", 3)]
    return windows.convolve(op, input, shape, param_attr, bias_attr, act, name)


@export("layers.nn")
def conv3d_transpose(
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
    data_format: str = "NCDHW",
) -> Variable:
    """Without `filter_size`, the filter is as large as it takes to give `output_size`."""
    channels = windows.channels_of(input, data_format, groups, 3)
    op = volumes.Conv3dTranspose(
        dilations=per_axis(dilation, "dilation", 3),
        groups=groups or 1,
        output_size=() if output_size is None else per_axis(output_size, "output_size", 3),
        **windows.window(stride, padding, data_format, 3),
    )
    op.data_format = data_format.replace("D", "")  # as Paddle stores it for this op
    if filter_size is None:
        filter_size = windows.filter_for_output(op, input, data_format)
    shape = [channels, num_filters // op.groups, *per_axis(filter_size, "filter_size", 3)]
    return windows.convolve(op, input, shape, param_attr, bias_attr, act, name)


@export("layers.nn")
def pool3d(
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
    data_format: str = "NCDHW",
) -> Variable:
    op = volumes.Pool3d(
        exclusive=exclusive,
        **windows.pooling(pool_type, pool_size, global_pooling, ceil_mode, pool_padding, 3),
        **windows.window(1 if global_pooling else pool_stride, pool_padding, data_format, 3),
    )
    return apply(op, input, name=name)
