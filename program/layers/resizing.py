"""Layers that resize and warp images and volumes."""

from collections.abc import Sequence

from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.layer import Layer, apply, detached
from feedline.program.layers.sizes import Sizes, SizesLike, split_sizes
from feedline.program.layers.windows import checked_format
from feedline.program.ops.image import grids, resampling

_METHODS = {
    "BILINEAR": resampling.BilinearResize,
    "NEAREST": resampling.NearestResize,
    "TRILINEAR": resampling.TrilinearResize,
}


@export("layers.nn", "image_resize", "interpolate")
def image_resize(
    input: Variable,
    out_shape: SizesLike | None = None,
    scale: float | Variable | None = None,
    name: str | None = None,
    resample: str = "BILINEAR",
    actual_shape: Variable | None = None,
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCHW",
) -> Variable:
    """To `out_shape`, or else by `scale`. When the program runs, `actual_shape` overrules both."""
    if resample not in _METHODS:
        raise ValueError(f"resample must be one of {', '.join(_METHODS)}, not {resample!r}.")
    kind = _METHODS[resample]
    layer, sizes, factor = Layer(kind.type, name), Sizes([], None, []), None
    if isinstance(out_shape, list | tuple):
        if len(out_shape) != kind.rank:
            raise ValueError(f"out_shape must have {kind.rank} sizes, not {out_shape!r}.")
        out_shape = [size if isinstance(size, Variable) else int(size) for size in out_shape]
    if out_shape is not None:
        sizes, scale = split_sizes(layer, out_shape), None
    elif isinstance(scale, Variable):
        factor, scale = detached(scale), None
    elif scale is None or scale <= 0:
        raise ValueError(f"Resizing needs an out_shape or a positive scale, not {scale!r}.")
    depth, height, width = [-1, -1, -1, *sizes.attribute][-3:]
    op = kind(
        out_d=depth,
        out_h=height,
        out_w=width,
        scale=float(scale or 0),
        align_corners=bool(align_corners),
        align_mode=align_mode,
        data_layout=checked_format(data_format, kind.rank).replace("D", ""),
    )
    tensor = sizes.tensor if actual_shape is None else detached(actual_shape)
    return layer.result(op, input, tensor, sizes.tensors, factor)


@export("layers.nn")
def resize_bilinear(
    input: Variable,
    out_shape: SizesLike | None = None,
    scale: float | Variable | None = None,
    name: str | None = None,
    actual_shape: Variable | None = None,
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCHW",
) -> Variable:
    options = actual_shape, align_corners, align_mode, data_format
    return image_resize(input, out_shape, scale, name, "BILINEAR", *options)


@export("layers.nn")
def resize_trilinear(
    input: Variable,
    out_shape: SizesLike | None = None,
    scale: float | Variable | None = None,
    name: str | None = None,
    actual_shape: Variable | None = None,
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCDHW",
) -> Variable:
    options = actual_shape, align_corners, align_mode, data_format
    return image_resize(input, out_shape, scale, name, "TRILINEAR", *options)


@export("layers.nn")
def resize_nearest(
    input: Variable,
    out_shape: SizesLike | None = None,
    scale: float | Variable | None = None,
    name: str | None = None,
    actual_shape: Variable | None = None,
    align_corners: bool = True,
    data_format: str = "NCHW",
) -> Variable:
    options = actual_shape, align_corners, 1, data_format
    return image_resize(input, out_shape, scale, name, "NEAREST", *options)


@export("layers.nn")
def image_resize_short(input: Variable, out_short_len: int, resample: str = "BILINEAR") -> Variable:
    """In proportion, so that the shorter side has `out_short_len`."""
    sides = input.shape[2:]
    if len(sides) != 2 or min(sides) < 1:
        raise ValueError(f"image_resize_short needs NCHW images of a known size, not {input!r}.")
    shape = [int(side * (out_short_len / min(sides)) + 0.5) for side in sides]
    return image_resize(input, shape, resample=resample)


@export("layers.nn")
def affine_grid(
    theta: Variable, out_shape: Sequence[int] | Variable, name: str | None = None
) -> Variable:
    """The points [N, H, W, 2] at which `grid_sampler` gives images of the NCHW `out_shape`."""
    sizes, tensor = ([], out_shape) if isinstance(out_shape, Variable) else (list(out_shape), None)
    return apply(grids.AffineGrid(output_shape=sizes), theta, tensor, name=name)


@export("layers.nn")
def grid_sampler(x: Variable, grid: Variable, name: str | None = None) -> Variable:
    return apply(grids.GridSampler(), x, grid, name=name)
