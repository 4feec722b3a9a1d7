"""Fully connected layers, and what goes between them."""

from collections.abc import Sequence

from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.initializers import Constant
from feedline.program.layers.layer import Layer
from feedline.program.ops.base import product
from feedline.program.ops.bilinear import BilinearTensorProduct
from feedline.program.ops.dropout import Dropout
from feedline.program.ops.math import Mul, Sum
from feedline.program.ops.norms import LayerNorm
from feedline.program.param_attr import AttrLike


@export("layers.nn")
def fc(
    input: Variable | Sequence[Variable],
    size: int,
    num_flatten_dims: int = 1,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    act: str | None = None,
    name: str | None = None,
) -> Variable:
    """act(input @ W + b). Several inputs each get their own W, and the products are summed."""
    layer = Layer("fc", name)
    inputs = list(input) if isinstance(input, list | tuple) else [input]
    attrs = list(param_attr) if isinstance(param_attr, list | tuple) else [param_attr]
    if len(attrs) not in (1, len(inputs)):
        raise ValueError(f"fc got {len(attrs)} param_attr entries for {len(inputs)} inputs.")
    products = []
    for x, attr in zip(inputs, attrs * len(inputs), strict=False):
        if not isinstance(x, Variable):
            raise TypeError(f"fc takes Variables, not {type(x).__name__}.")
        if num_flatten_dims == -1:
            num_flatten_dims = len(x.shape) - 1
        weight = layer.parameter(attr, [product(x.shape[num_flatten_dims:]), size], x.dtype)
        products.append(layer.apply(Mul(x_num_col_dims=num_flatten_dims), x, weight))
    total = products[0] if len(products) == 1 else layer.apply(Sum(), products)
    return layer.activate(layer.add_bias(total, bias_attr, num_flatten_dims), act)


@export("layers.nn")
def dropout(
    x: Variable,
    dropout_prob: float,
    is_test: bool = False,
    seed: int | None = None,
    name: str | None = None,
    dropout_implementation: str = "downgrade_in_infer",
) -> Variable:
    """Zeroes elements in training, and makes up for it at test time or, if asked, in training.

    With a seed, its own or the program's, it drops the same elements on every run, as Paddle does.
    """
    layer = Layer("dropout", name)
    seed = seed or layer.block.program.random_seed or seed
    op = Dropout(
        dropout_prob=float(dropout_prob),
        is_test=bool(is_test),
        fix_seed=seed is not None,
        seed=seed or 0,
        dropout_implementation=dropout_implementation,
    )
    return layer.result(op, x)


@export("layers.nn")
def layer_norm(
    input: Variable,
    scale: bool = True,
    shift: bool = True,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-5,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    act: str | None = None,
    name: str | None = None,
) -> Variable:
    layer = Layer("layer_norm", name)
    shape = [product(input.shape[begin_norm_axis:])]
    gain = layer.parameter(param_attr, shape, input.dtype, Constant(1.0)) if scale else None
    bias = layer.parameter(bias_attr, shape, input.dtype, is_bias=True) if shift else None
    mean, variance, y = (layer.temporary_name() for _ in range(3))
    op = LayerNorm(epsilon=float(epsilon), begin_norm_axis=begin_norm_axis)
    return layer.activate(layer.result(op, input, gain, bias, names=[y, mean, variance]), act)


@export("layers.nn")
def bilinear_tensor_product(
    x: Variable,
    y: Variable,
    size: int,
    act: str | None = None,
    name: str | None = None,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
) -> Variable:
    """Column k is act(x @ W[k] @ y + b[k]), for each pair of rows."""
    layer = Layer("bilinear_tensor_product", name)
    weight = layer.parameter(param_attr, [size, x.shape[1], y.shape[1]], x.dtype)
    bias = (
        None if bias_attr is False else layer.parameter(bias_attr, [1, size], x.dtype, is_bias=True)
    )
    return layer.activate(layer.result(BilinearTensorProduct(), x, y, weight, bias), act)
