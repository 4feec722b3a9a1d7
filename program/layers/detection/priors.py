"""Layers that give boxes around each cell of a feature map, and those boxes' variances."""

from collections.abc import Sequence

from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.layer import Layer, detached, listed
from feedline.program.ops.detection import priors

Numbers = float | Sequence[float] | None
VARIANCE = 0.1, 0.1, 0.2, 0.2


def _floats(numbers: Numbers) -> list[float]:
    return [] if numbers is None else [float(number) for number in listed(numbers)]


def _apply(op: priors.Priors, name: str | None, *images: Variable) -> tuple[Variable, Variable]:
    boxes, variances = Layer(op.type, name).apply(op, *images)
    return detached(boxes), detached(variances)


@export("layers.detection")
def prior_box(
    input: Variable,
    image: Variable,
    min_sizes: Numbers,
    max_sizes: Numbers = None,
    aspect_ratios: Numbers = (1.0,),
    variance: Sequence[float] = VARIANCE,
    flip: bool = False,
    clip: bool = False,
    steps: Sequence[float] = (0.0, 0.0),
    offset: float = 0.5,
    name: str | None = None,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Variable, Variable]:
    """SSD's boxes, as shares of the image, with shape [rows, columns, boxes, 4]."""
    step_w, step_h = _floats(steps)
    op = priors.PriorBox(
        min_sizes=_floats(min_sizes),
        max_sizes=[size for size in _floats(max_sizes) if size > 0],
        aspect_ratios=_floats(aspect_ratios),
        variances=_floats(variance),
        flip=bool(flip),
        clip=bool(clip),
        step_w=step_w,
        step_h=step_h,
        offset=float(offset),
        min_max_aspect_ratios_order=bool(min_max_aspect_ratios_order),
    )
    return _apply(op, name, input, image)


@export("layers.detection")
def density_prior_box(
    input: Variable,
    image: Variable,
    densities: Sequence[int] | None = None,
    fixed_sizes: Numbers = None,
    fixed_ratios: Numbers = None,
    variance: Sequence[float] = VARIANCE,
    clip: bool = False,
    steps: Sequence[float] = (0.0, 0.0),
    offset: float = 0.5,
    flatten_to_2d: bool = False,
    name: str | None = None,
) -> tuple[Variable, Variable]:
    """As `prior_box`, with each size repeated on a grid of its density within the cell."""
    step_w, step_h = _floats(steps)
    op = priors.DensityPriorBox(
        densities=list(map(int, densities or ())),
        fixed_sizes=_floats(fixed_sizes),
        fixed_ratios=_floats(fixed_ratios),
        variances=_floats(variance),
        clip=bool(clip),
        step_w=step_w,
        step_h=step_h,
        offset=float(offset),
        flatten_to_2d=bool(flatten_to_2d),
    )
    return _apply(op, name, input, image)


@export("layers.detection")
def anchor_generator(
    input: Variable,
    anchor_sizes: Numbers = None,
    aspect_ratios: Numbers = None,
    variance: Sequence[float] = VARIANCE,
    stride: Sequence[float] | None = None,
    offset: float = 0.5,
    name: str | None = None,
) -> tuple[Variable, Variable]:
    """Boxes in pixels. `stride` is a cell's width and height."""
    if not (anchor_sizes and aspect_ratios and len(_floats(stride)) == 2):
        raise ValueError("anchor_generator needs anchor_sizes, aspect_ratios and two strides.")
    op = priors.AnchorGenerator(
        anchor_sizes=_floats(anchor_sizes),
        aspect_ratios=_floats(aspect_ratios),
        variances=_floats(variance),
        stride=_floats(stride),
        offset=float(offset),
    )
    return _apply(op, name, input)
