"""Sizes and bounds that Paddle lets an op take as an attribute, a tensor or a list of tensors."""

from collections.abc import Sequence

from feedline.program.ops.base import Array, Context, Spec


def known_sizes(attribute: Sequence[int], tensor: Spec | None) -> list[int]:
    """The sizes while the graph is built. The attribute has -1 for each one that is a tensor."""
    if tensor is None:
        return list(attribute)
    if len(tensor.shape) != 1 or (tensor.shape[0] < 0 and not attribute):
        raise ValueError(f"a tensor of sizes needs one known dimension, not {list(tensor.shape)}")
    return list(attribute) or [-1] * tensor.shape[0]


def actual_sizes(
    ctx: Context, attribute: Sequence[int], tensor: Array | None, tensors: Sequence[Array] = ()
) -> list[int]:
    arrays = tensors or ([] if tensor is None else [tensor])
    if not arrays:
        return list(attribute)
    return [size for array in arrays for size in ctx.integers(array)]


def actual_axes(
    ctx: Context, attribute: Sequence[int], tensor: Array | None, tensors: Sequence[Array] = ()
) -> list[int]:
    """The same for axes and strides, each value of which needs a recording of its own."""
    return list(map(int, actual_sizes(ctx, attribute, tensor, tensors)))
