"""Arguments such as `shape`, in which any entry, or the whole, may be a Variable."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from feedline.program.dtypes import VarType
from feedline.program.graph import Variable
from feedline.program.layers.layer import Layer, detached
from feedline.program.ops.fill import FillConstant

SizesLike = Variable | Sequence[int | Variable]


class Sizes(NamedTuple):
    """The three forms in which an op takes them: see `ops.sizes`."""

    attribute: list[int]
    tensor: Variable | None
    tensors: list[Variable]


def split_sizes(layer: Layer, sizes: SizesLike) -> Sizes:
    if isinstance(sizes, Variable):
        return Sizes([], detached(sizes), [])
    try:
        known = [-1 if isinstance(size, Variable) else operator.index(size) for size in sizes]
    except TypeError:
        raise TypeError(
            f"{layer.name} takes a list of integers and Variables, not {sizes!r}. If a size comes "
            "from a division, use //."
        ) from None
    if not any(isinstance(size, Variable) for size in sizes):
        return Sizes(known, None, [])
    return Sizes(known, None, [detached(_as_variable(layer, size)) for size in sizes])


def _as_variable(layer: Layer, size: int | Variable) -> Variable:
    if isinstance(size, Variable):
        return size
    return layer.result(FillConstant.of([1], VarType.INT32, size))


def fixed(value: Any, layer: str, argument: str) -> int:
    """An integer argument for which Paddle also takes a Variable, and feedline does not."""
    if isinstance(value, Variable):
        raise NotImplementedError(
            f"{layer}({argument}=...) is not supported with a Variable. Pass an integer."
        )
    return operator.index(value)
