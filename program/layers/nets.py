"""Common stacks of layers."""

from collections.abc import Sequence
from typing import Any

from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.activations import sigmoid, softmax
from feedline.program.layers.dense import dropout, fc
from feedline.program.layers.image import batch_norm, conv2d, pool2d
from feedline.program.layers.indexing import split
from feedline.program.layers.math import elementwise_mul, matmul
from feedline.program.layers.sequence.lod import sequence_conv, sequence_pool
from feedline.program.layers.shapes import reshape, transpose
from feedline.program.param_attr import AttrLike

Pair = int | Sequence[int]


@export("nets")
def simple_img_conv_pool(
    input: Variable,
    num_filters: int,
    filter_size: Pair,
    pool_size: Pair,
    pool_stride: Pair,
    pool_padding: Pair = 0,
    pool_type: str = "max",
    global_pooling: bool = False,
    conv_stride: Pair = 1,
    conv_padding: Pair = 0,
    conv_dilation: Pair = 1,
    conv_groups: int = 1,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    act: str | None = None,
    use_cudnn: bool = True,
) -> Variable:
    geometry = filter_size, conv_stride, conv_padding, conv_dilation
    x = conv2d(input, num_filters, *geometry, conv_groups, param_attr, bias_attr, act=act)
    return pool2d(x, pool_size, pool_type, pool_stride, pool_padding, global_pooling)


@export("nets")
def img_conv_group(
    input: Variable,
    conv_num_filter: Sequence[int],
    pool_size: Pair,
    conv_padding: int | Sequence[Pair] = 1,
    conv_filter_size: int | Sequence[Pair] = 3,
    conv_act: str | None = None,
    param_attr: AttrLike = None,
    conv_with_batchnorm: bool | Sequence[bool] = False,
    conv_batchnorm_drop_rate: float | Sequence[float] = 0.0,
    pool_stride: Pair = 1,
    pool_type: str = "max",
    use_cudnn: bool = True,
) -> Variable:
    """Convolutions, then one pooling. Their options are one for all, or a list of one each."""
    count = len(conv_num_filter)

    def each(option: Any) -> Sequence[Any]:
        options = option if isinstance(option, list | tuple) else [option] * count
        if len(options) != count:
            raise ValueError(f"img_conv_group got {option!r} for {count} convolutions.")
        return options

    options = conv_filter_size, conv_padding, param_attr, conv_with_batchnorm
    x = input
    for filters, size, padding, attr, normalize, drop_rate in zip(
        conv_num_filter, *map(each, options), each(conv_batchnorm_drop_rate), strict=True
    ):
        act = None if normalize else conv_act
        x = conv2d(x, filters, size, padding=padding, param_attr=attr, act=act)
        if normalize:
            x = batch_norm(x, act=conv_act)
            x = dropout(x, drop_rate) if abs(drop_rate) > 1e-5 else x
    return pool2d(x, pool_size, pool_type, pool_stride)


@export("nets")
def sequence_conv_pool(
    input: Variable,
    num_filters: int,
    filter_size: int,
    param_attr: AttrLike = None,
    act: str | None = "sigmoid",
    pool_type: str = "max",
    bias_attr: AttrLike = None,
) -> Variable:
    x = sequence_conv(
        input, num_filters, filter_size, param_attr=param_attr, bias_attr=bias_attr, act=act
    )
    return sequence_pool(x, pool_type)


@export("nets")
def glu(input: Variable, dim: int = -1) -> Variable:
    """One half of the input, gated by the sigmoid of the other."""
    values, gates = split(input, 2, dim)
    return elementwise_mul(values, sigmoid(gates))


@export("nets")
def scaled_dot_product_attention(
    queries: Variable,
    keys: Variable,
    values: Variable,
    num_heads: int = 1,
    dropout_rate: float = 0.0,
) -> Variable:
    """Of inputs [batch, steps, width]. With several heads, each first goes through an `fc`."""
    inputs = queries, keys, values
    if any(len(x.shape) != 3 or x.shape[2] % num_heads for x in inputs):
        raise ValueError(
            f"Attention needs [batch, steps, a multiple of {num_heads}], not {inputs}."
        )

    def heads(x: Variable) -> Variable:
        projected = x if num_heads == 1 else fc(x, x.shape[2], 2)
        return transpose(
            reshape(projected, [0, 0, num_heads, x.shape[2] // num_heads]), [0, 2, 1, 3]
        )

    q, k, v = map(heads, inputs)
    weights = softmax(matmul(q, k, transpose_y=True, alpha=k.shape[3] ** -0.5))
    mixed = matmul(dropout(weights, dropout_rate) if dropout_rate else weights, v)
    return reshape(transpose(mixed, [0, 2, 1, 3]), [0, 0, values.shape[2]])
