"""Layers that pad and crop."""

from collections.abc import Sequence

from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.layer import Layer, apply
from feedline.program.layers.sizes import SizesLike, split_sizes
from feedline.program.layers.windows import checked_format
from feedline.program.ops import borders
from feedline.program.ops.image.resampling import Pad2d


@export("layers.nn")
def pad2d(
    input: Variable,
    paddings: Sequence[int] | Variable = (0, 0, 0, 0),
    mode: str = "constant",
    pad_value: float = 0.0,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Variable:
    """`paddings` are top, bottom, left and right. `mode` may also be "reflect" or "edge"."""
    widths, tensor = ([], paddings) if isinstance(paddings, Variable) else (list(paddings), None)
    layout = checked_format(data_format)
    op = Pad2d(paddings=widths, mode=mode, pad_value=float(pad_value), data_format=layout)
    return apply(op, input, tensor, name=name)


@export("layers.nn")
def pad_constant_like(
    x: Variable, y: Variable, pad_value: float = 0.0, name: str | None = None
) -> Variable:
    """`y`, padded at the end of each axis to the shape of `x`."""
    return apply(borders.PadLike(pad_value=float(pad_value)), x, y, name=name)


@export("layers.nn")
def crop(
    x: Variable,
    shape: Sequence[int] | Variable | None = None,
    offsets: Sequence[int] | Variable | None = None,
    name: str | None = None,
) -> Variable:
    """A Variable as `shape` gives its own shape, and not its values."""
    sizes, like = ([], shape) if isinstance(shape, Variable) else (list(shape or ()), None)
    if isinstance(offsets, Variable):
        return apply(borders.Crop(shape=sizes), x, like, offsets, name=name)
    op = borders.Crop(shape=sizes, offsets=list(offsets or [0] * len(x.shape)))
    return apply(op, x, like, name=name)


@export("layers.nn")
def crop_tensor(
    x: Variable,
    shape: SizesLike | None = None,
    offsets: SizesLike | None = None,
    name: str | None = None,
) -> Variable:
    """In `shape`, -1 takes all that follows the offset."""
    layer, rank = Layer("crop_tensor", name), len(x.shape)
    starts = split_sizes(layer, [0] * rank if offsets is None else offsets)
    sizes = split_sizes(layer, () if shape is None else shape)
    op = borders.CropTensor(shape=sizes.attribute, offsets=starts.attribute or [-1] * rank)
    return layer.result(op, x, sizes.tensor, sizes.tensors, starts.tensor, starts.tensors)
