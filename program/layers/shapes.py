"""Layers that rearrange, repeat or join tensors."""

from collections.abc import Sequence

from feedline.program.dtypes import VarType
from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.layer import Layer, apply, listed
from feedline.program.layers.sizes import SizesLike, one_size, split_sizes
from feedline.program.ops import shapes
from feedline.program.ops.control.arrays import ArrayToTensor


@export("layers.nn")
def reshape(
    x: Variable,
    shape: SizesLike,
    actual_shape: Variable | None = None,
    act: str | None = None,
    inplace: bool = False,  # a hint: a reshape copies nothing either way
    name: str | None = None,
) -> Variable:
    """In `shape`, 0 keeps the input's size on that axis and one -1 takes what is left."""
    layer = Layer("reshape2", name)
    known, tensor, tensors = split_sizes(layer, shape)
    result = layer.result(shapes.Reshape(shape=known), x, tensor or actual_shape, tensors)
    return layer.activate(result, act)


@export("layers.nn")
def flatten(x: Variable, axis: int = 1, name: str | None = None) -> Variable:
    """A matrix whose rows span the axes before `axis`."""
    return Layer("flatten", name).result(shapes.Flatten(axis=axis), x)


@export("layers.nn")
def squeeze(input: Variable, axes: Sequence[int], name: str | None = None) -> Variable:
    return Layer("squeeze", name).result(shapes.Squeeze(axes=listed(axes)), input)


@export("layers.nn")
def unsqueeze(input: Variable, axes: int | SizesLike, name: str | None = None) -> Variable:
    layer = Layer("unsqueeze2", name)
    known, tensor, tensors = split_sizes(
        layer, axes if isinstance(axes, Variable) else listed(axes)
    )
    return layer.result(shapes.Unsqueeze(axes=[] if tensors else known), input, tensor, tensors)


@export("layers.nn")
def transpose(x: Variable, perm: Sequence[int], name: str | None = None) -> Variable:
    return Layer("transpose", name).result(shapes.Transpose(axis=list(perm)), x)


@export("layers.nn")
def shape(input: Variable) -> Variable:
    """The sizes that `input` has when the program runs, as int32."""
    return apply(shapes.ShapeOf(), input)


@export("layers.nn")
def expand(x: Variable, expand_times: SizesLike, name: str | None = None) -> Variable:
    layer = Layer("expand", name)
    known, tensor, tensors = split_sizes(layer, expand_times)
    return layer.result(shapes.Expand(expand_times=known), x, tensor, tensors)


@export("layers.nn")
def expand_as(x: Variable, target_tensor: Variable, name: str | None = None) -> Variable:
    return apply(shapes.ExpandAs(), x, target_tensor, name=name)


@export("layers.tensor")
def concat(
    input: Sequence[Variable], axis: int | Variable = 0, name: str | None = None
) -> Variable:
    number, tensor = one_size(axis, 0)
    if tensor is None and _is_one_array(input):
        return Layer("concat", name).result(ArrayToTensor(axis=number), *listed(input))
    return apply(shapes.Concat(axis=number), listed(input), tensor, name=name)


@export("layers.nn")
def stack(x: Sequence[Variable], axis: int | None = 0) -> Variable:
    if _is_one_array(x):
        return Layer("stack").result(ArrayToTensor(axis=axis or 0, use_stack=True), *listed(x))
    return apply(shapes.Stack(axis=axis or 0), listed(x))


def _is_one_array(given: object) -> bool:
    return [getattr(x, "type", None) for x in listed(given)] == [VarType.LOD_TENSOR_ARRAY]
