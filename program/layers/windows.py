"""The arguments of convolution and pooling, for images (rank 2) and volumes (rank 3)."""

from collections.abc import Sequence
from typing import Any

from feedline.program.graph import Variable
from feedline.program.initializers import Normal
from feedline.program.layers.layer import Layer
from feedline.program.ops.base import Op, product
from feedline.program.param_attr import AttrLike

PerAxis = int | Sequence[int]
Padding = int | str | Sequence[Any]


def checked_format(data_format: str, rank: int = 2) -> str:
    first, last = f"NC{'DHW'[-rank:]}", f"N{'DHW'[-rank:]}C"
    if data_format not in (first, last):
        raise ValueError(f"The data format must be {first!r} or {last!r}, not {data_format!r}.")
    return data_format


def channels_of(input: Variable, data_format: str, groups: int | None, rank: int = 2) -> int:
    axis = checked_format(data_format, rank).index("C")
    if not isinstance(input, Variable) or len(input.shape) != rank + 2 or input.shape[axis] < 0:
        raise ValueError(
            f"Expected {data_format} images with a known channel count, not {input!r}."
        )
    if input.shape[axis] % (groups or 1):
        raise ValueError(f"{input.shape[axis]} channels cannot be split into {groups} groups.")
    return input.shape[axis]


def per_axis(value: Any, name: str, rank: int = 2) -> tuple[int, ...]:
    sizes = tuple(value) if isinstance(value, list | tuple) else (value,) * rank
    if len(sizes) != rank or not all(hasattr(size, "__index__") and size > 0 for size in sizes):
        raise ValueError(f"{name} must be one or {rank} positive whole numbers, not {value!r}.")
    return tuple(map(int, sizes))


def window(stride: PerAxis, padding: Padding, data_format: str, rank: int = 2) -> dict[str, Any]:
    """The attributes that all window ops share."""
    attrs: dict[str, Any] = {
        "strides": per_axis(stride, "stride", rank),
        "data_format": checked_format(data_format, rank),
    }
    if isinstance(padding, str) and padding.upper() in ("SAME", "VALID"):
        return attrs | {"padding_algorithm": padding.upper()}
    sides: list[Any] = list(padding) if isinstance(padding, list | tuple) else [padding] * rank
    if len(sides) == rank + 2 and all(isinstance(side, list | tuple) for side in sides):
        channels, batch = sides.pop(data_format.index("C")), sides.pop(0)
        sides = [] if any([*batch, *channels]) else [side for pair in sides for side in pair]
    if len(sides) not in (rank, 2 * rank) or not all(
        hasattr(side, "__index__") and side >= 0 for side in sides
    ):
        raise ValueError(
            f"padding must be 'SAME', 'VALID', 1, {rank} or {2 * rank} sizes, or a pair of sizes "
            f"for each axis with none on the batch and the channels, not {padding!r}."
        )
    return attrs | {"paddings": tuple(map(int, sides))}


def pooling(
    pool_type: str, size: PerAxis, whole: bool, ceil_mode: bool, padding: Padding, rank: int = 2
) -> dict[str, Any]:
    """The attributes that say what a pooling takes of which window."""
    if pool_type not in ("max", "avg"):
        raise ValueError(f"pool_type must be 'max' or 'avg', not {pool_type!r}.")
    if ceil_mode and isinstance(padding, str) and padding.upper() == "VALID":
        raise ValueError(
            "pool_padding='VALID' allows no partial window, so ceil_mode must be False."
        )
    ksize = per_axis(1 if whole else size, "pool_size", rank)
    return {
        "pooling_type": pool_type,
        "ksize": ksize,
        "global_pooling": whole,
        "ceil_mode": ceil_mode,
    }


def filter_for_output(op: Any, input: Variable, data_format: str) -> list[int]:
    """The size of the filter with which a transposed convolution gives its `output_size`."""
    if not op.output_size:
        raise ValueError(f"{op.type} needs filter_size or output_size.")
    sides = input.shape[1:-1] if data_format.endswith("C") else input.shape[2:]
    count, sizes = len(op.paddings) // len(sides), []
    for axis, steps in enumerate(sides):
        padding = op.paddings[axis * count] + op.paddings[axis * count + count - 1]
        reach = op.output_size[axis] - (steps - 1) * op.strides[axis] + padding
        sizes.append((reach - 1) // op.dilations[axis] + 1)
    return sizes


def convolve(
    op: Op,
    x: Variable,
    shape: Sequence[int],
    param_attr: AttrLike,
    bias_attr: AttrLike,
    act: str | None,
    name: str | None,
) -> Variable:
    """A convolution, or a transposed one, with a new filter of `shape` and a bias."""
    layer, attrs = Layer(op.type, name), op.attrs
    axis = len(shape) - 1 if attrs["data_format"].endswith("C") else 1
    spread = Normal(0.0, (2 / (product(shape[1:]) * attrs["groups"])) ** 0.5)
    weight = layer.parameter(param_attr, shape, x.dtype, None if "output_size" in attrs else spread)
    return layer.activate(
        layer.add_bias(layer.result(op, x, weight), bias_attr, axis, axis + 1), act
    )
