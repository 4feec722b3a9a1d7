"""Fully connected layers."""

from collections.abc import Sequence

from feedline.program.graph import Variable
from feedline.program.layers.layer import Layer
from feedline.program.ops.base import product
from feedline.program.ops.math import Mul, Sum
from feedline.program.param_attr import AttrLike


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
