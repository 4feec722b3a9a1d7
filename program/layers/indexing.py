"""Layers that select parts of a tensor."""

from collections.abc import Sequence
from typing import Any

from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.labels import as_indices
from feedline.program.layers.layer import Layer, apply, detached, listed
from feedline.program.layers.sizes import SizesLike, fixed, split_sizes
from feedline.program.ops import indexing


@export("layers.nn")
def slice(input: Variable, axes: Sequence[int], starts: SizesLike, ends: SizesLike) -> Variable:
    """Bounds work as in Python: negative ones count from the end, and large ones are cut."""
    layer = Layer("slice")
    return layer.result(*slicing(layer, indexing.Slice, input, axes, starts, ends))


@export("layers.nn")
def strided_slice(
    input: Variable, axes: Sequence[int], starts: SizesLike, ends: SizesLike, strides: Sequence[int]
) -> Variable:
    layer = Layer("strided_slice")
    strides = [fixed(stride, "strided_slice", "strides") for stride in listed(strides)]
    call = slicing(layer, indexing.StridedSlice, input, axes, starts, ends, strides=strides)
    return layer.result(*call)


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
    input: Variable, num_or_sections: int | Sequence[int], dim: int = -1, name: str | None = None
) -> list[Variable]:
    axis = fixed(dim, "split", "dim")
    axis += len(input.shape) if -len(input.shape) <= axis < 0 else 0
    sizes = [fixed(size, "split", "num_or_sections") for size in listed(num_or_sections)]
    if isinstance(num_or_sections, Sequence):
        op = indexing.Split(sections=sizes, axis=axis)
    else:
        op = indexing.Split(num=sizes[0], axis=axis)
    return list(Layer("split", name).apply(op, input))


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
    op, tensor = (indexing.TopK(), k) if isinstance(k, Variable) else (indexing.TopK(k=k), None)
    values, indices = Layer("top_k", name).apply(op, input, tensor)
    return detached(values), detached(indices)


@export("layers.tensor")
def argmax(x: Variable, axis: int = 0) -> Variable:
    return detached(apply(indexing.ArgMax(axis=axis), x))


@export("layers.tensor")
def argmin(x: Variable, axis: int = 0) -> Variable:
    return detached(apply(indexing.ArgMin(axis=axis), x))
