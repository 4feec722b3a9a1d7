"""Arguments such as `shape`, in which any entry, or the whole, may be a Variable."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

from feedline.program.graph import Variable
from feedline.program.graph.arithmetic import size_arguments
from feedline.program.layers.layer import Layer, detached

SizesLike = Variable | Sequence[int | Variable]


class Sizes(NamedTuple):
    """The three forms in which an op takes them: see `ops.sizes`."""

    attribute: list[int]
    tensor: Variable | None
    tensors: list[Variable]


def split_sizes(layer: Layer, sizes: SizesLike) -> Sizes:
    if isinstance(sizes, Variable):
        return Sizes([], detached(sizes), [])
    known, tensors = size_arguments(layer.block, sizes, layer.name)
    return Sizes(known, None, tensors)


def one_size(size: int | Variable, unused: int) -> tuple[int, Variable | None]:
    """One size or axis, as an attribute and a tensor. With a tensor the attribute is `unused`."""
    return (unused, detached(size)) if isinstance(size, Variable) else (operator.index(size), None)
