"""Layers that select parts of a tensor."""

import operator
from collections.abc import Sequence
from typing import Any

from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.labels import as_indices
from feedline.program.layers.layer import Layer, apply, detached, listed
from feedline.program.layers.sizes import SizesLike, one_size, split_sizes
from feedline.program.ops import indexing


@export("layers.nn")
def slice(input: Variable, axes: Sequence[int], starts: SizesLike, ends: SizesLike) -> Variable:
    """Bounds work as in Python: negative ones count from the end, and large ones are cut."""
    layer = Layer("slice")
    return layer.result(*slicing(layer, indexing.Slice, input, axes, starts, ends))


@export("layers.nn")
def strided_slice(
    input: Variable, axes: Sequence[int], starts: SizesLike, ends: SizesLike, strides: SizesLike
) -> Variable:
    layer = Layer("strided_slice")
    known, tensor, tensors = split_sizes(layer, strides)
    op, *inputs = slicing(layer, indexing.StridedSlice, input, axes, starts, ends, strides=known)
    op.infer_flags = [flag if _known(strides, i) else -1 for i, flag in enumerate(op.infer_flags)]
    return layer.result(op, *inputs, tensor, tensors)


def slicing(
    layer: Layer,
    kind: type[indexing.Slice],
    x: Variable,
    axes: Sequence[int],
    starts: SizesLike,
    ends: SizesLike,
    **attrs: Any,
) -> tuple[Any, ...]:
    """A slice op, followed by its inputs."""
    first, last = split_sizes(layer, starts), split_sizes(layer, ends)
    flags = [1 if _known(starts, i) and _known(ends, i) else -1 for i in range(len(axes))]
    op = kind(
        axes=list(axes), starts=first.attribute, ends=last.attribute, infer_flags=flags, **attrs
    )
    return op, x, first.tensor, first.tensors, last.tensor, last.tensors


def _known(bounds: SizesLike, i: int) -> bool:
    if isinstance(bounds, Variable):
        return False
    return not any(isinstance(bound, Variable) for bound in bounds[i : i + 1])


@export("layers.tensor")
def reverse(x: Variable, axis: int | Sequence[int]) -> Variable:
    return apply(indexing.Reverse(axis=listed(axis)), x)


@export("layers.nn")
def pad(
    x: Variable, paddings: Sequence[int], pad_value: float = 0.0, name: str | None = None
) -> Variable:
    return apply(indexing.Pad(paddings=list(paddings), pad_value=float(pad_value)), x, name=name)


@export("layers.nn")
def split(
    input: Variable,
    num_or_sections: int | Sequence[int | Variable],
    dim: int | Variable = -1,
    name: str | None = None,
) -> list[Variable]:
    layer, (axis, tensor) = Layer("split", name), one_size(dim, 0)
    axis += len(input.shape) if -len(input.shape) <= axis < 0 else 0
    if not isinstance(num_or_sections, Sequence):
        op = indexing.Split(num=operator.index(num_or_sections), axis=axis)
        return list(layer.apply(op, input, tensor))
    known, _, tensors = split_sizes(layer, num_or_sections)
    return list(layer.apply(indexing.Split(sections=known, axis=axis), input, tensor, tensors))


@export("layers.nn")
def unstack(x: Variable, axis: int = 0, num: int | None = None) -> list[Variable]:
    op = indexing.Unstack(axis=axis, num=x.shape[axis] if num is None else num)
    return list(Layer("unstack").apply(op, x))


@export("layers.nn")
def gather(input: Variable, index: Variable, overwrite: bool = True) -> Variable:
    """The rows at `index`. If one repeats, only `overwrite=False` gives the true gradient."""
    return apply(indexing.Gather(overwrite=bool(overwrite)), input, as_indices(index))


@export("layers.nn")
def topk(input: Variable, k: int | Variable, name: str | None = None) -> tuple[Variable, Variable]:
    number, tensor = one_size(k, 1)
    values, indices = Layer("top_k", name).apply(indexing.TopK(k=number), input, tensor)
    return detached(values), detached(indices)


@export("layers.tensor")
def argmax(x: Variable, axis: int = 0) -> Variable:
    return detached(apply(indexing.ArgMax(axis=axis), x))


@export("layers.tensor")
def argmin(x: Variable, axis: int = 0) -> Variable:
    return detached(apply(indexing.ArgMin(axis=axis), x))
