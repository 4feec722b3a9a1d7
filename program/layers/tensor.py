"""Layers that make tensors, parameters and state."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.program import unique_name
from feedline.program.dtypes import DTypeLike
from feedline.program.exports import export
from feedline.program.graph import Variable, default_main_program
from feedline.program.initializers import Initializer
from feedline.program.layers.layer import Layer, apply, detached, state
from feedline.program.layers.sizes import SizesLike, split_sizes
from feedline.program.ops import fill, math
from feedline.program.param_attr import AttrLike, ParamAttr


@export("layers.tensor")
def create_parameter(
    shape: Sequence[int],
    dtype: DTypeLike,
    name: str | None = None,
    attr: AttrLike = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Variable:
    attr = ParamAttr(name) if attr is None else attr
    layer = Layer("create_parameter", name)
    return layer.parameter(attr, shape, dtype, default_initializer, is_bias)


@export("layers.tensor")
def create_global_var(
    shape: Sequence[int],
    value: float,
    dtype: DTypeLike,
    persistable: bool = False,
    force_cpu: bool = False,
    name: str | None = None,
) -> Variable:
    """A variable that the startup program fills. Only a persistable one keeps that value."""
    var = state(name or unique_name.generate("_generated_var"), shape, dtype, value)
    var.persistable = persistable
    return var


@export("layers.tensor")
def create_tensor(dtype: DTypeLike, name: str | None = None, persistable: bool = False) -> Variable:
    """A variable for another layer to write to, which gives it its shape."""
    layer = Layer("create_tensor", name)
    return layer.block.create_var(layer.name, (), dtype, persistable=persistable)


@export("layers.tensor")
def assign(input: Variable | NDArray[Any], output: Variable | None = None) -> Variable:
    if not isinstance(input, np.ndarray | np.generic):
        return apply(math.Assign(), input, out=output)
    if input.dtype.name not in ("bool", "float32", "int32", "int64"):
        raise TypeError(
            f"assign takes an array of bool, float32, int32 or int64, not {input.dtype}. Convert "
            "it with .astype('float32')."
        )
    return Layer("assign").result(fill.AssignValue.of(np.array(input, ndmin=1)), out=output)


@export("layers.tensor")
def fill_constant(
    shape: SizesLike,
    dtype: DTypeLike,
    value: float | Variable,
    force_cpu: bool = False,
    out: Variable | None = None,
) -> Variable:
    layer = Layer("fill_constant")
    known, tensor, tensors = split_sizes(layer, shape)
    number, source = (0.0, value) if isinstance(value, Variable) else (value, None)
    op = fill.FillConstant.of(known, dtype, number)
    return detached(layer.result(op, tensor, tensors, source, out=out))


@export("layers.tensor")
def fill_constant_batch_size_like(
    input: Variable,
    shape: Sequence[int],
    dtype: DTypeLike,
    value: float,
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    force_cpu: bool = False,
) -> Variable:
    """A constant of `shape`, but with the input's size on one axis."""
    axes = {"input_dim_idx": input_dim_idx, "output_dim_idx": output_dim_idx}
    return detached(apply(fill.FillBatch.of(list(shape), dtype, value, **axes), input))


@export("layers.tensor")
def zeros(shape: SizesLike, dtype: DTypeLike, force_cpu: bool = False) -> Variable:
    return fill_constant(shape, dtype, 0)


@export("layers.tensor")
def ones(shape: SizesLike, dtype: DTypeLike, force_cpu: bool = False) -> Variable:
    return fill_constant(shape, dtype, 1)


@export("layers.tensor")
def zeros_like(x: Variable, out: Variable | None = None) -> Variable:
    return detached(Layer("zeros_like").result(fill.ZerosLike(), x, out=out))


@export("layers.tensor")
def ones_like(x: Variable, out: Variable | None = None) -> Variable:
    return Layer("ones_like").result(fill.FillLike(value=1.0), x, out=out)


@export("layers.control_flow")
def increment(x: Variable, value: float = 1.0, in_place: bool = True) -> Variable:
    return apply(math.Increment(step=float(value)), x, out=x if in_place else None)


@export("layers.nn")
def autoincreased_step_counter(
    counter_name: str | None = None, begin: int = 1, step: int = 1
) -> Variable:
    """An int64 that starts at `begin - 1` and grows before anything else in each run."""
    layer = Layer("global_step_counter", block=default_main_program().global_block())
    name = counter_name or "@STEP_COUNTER@"
    if not layer.block.has_var(name):
        counter = state(name, [1], "int64", begin - 1, belong_to_optimizer=True)
        layer.apply(math.Increment(step=float(step)), counter, out=counter, first=True)
    return layer.block.var(name)
