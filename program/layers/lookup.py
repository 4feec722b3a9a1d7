"""Layers that turn ids into vectors."""

from collections.abc import Callable, Sequence

from feedline.program.dtypes import DTypeLike
from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.layer import Layer, apply, detached
from feedline.program.layers.sizes import one_size
from feedline.program.ops import lookup
from feedline.program.param_attr import AttrLike


def _embedding(kind: type[lookup.LookupTable]) -> Callable[..., Variable]:
    def embedding(
        input: Variable,
        size: Sequence[int],
        is_sparse: bool = False,
        is_distributed: bool = False,
        padding_idx: int | None = None,
        param_attr: AttrLike = None,
        dtype: DTypeLike = "float32",
    ) -> Variable:
        """Rows of a table of `size`, and zeros for the id `padding_idx`."""
        if is_distributed:
            raise NotImplementedError("embedding(is_distributed=True) is not supported.")
        if padding_idx is not None and not -size[0] <= padding_idx < size[0]:
            raise ValueError(f"padding_idx is {padding_idx}, but the table has {size[0]} rows.")
        padding = -1 if padding_idx is None else padding_idx % size[0]
        layer = Layer("embedding")
        table = layer.parameter(param_attr, size, dtype)
        return layer.result(kind(padding_idx=padding, is_sparse=bool(is_sparse)), table, input)

    return embedding


embedding = export("layers.nn")(_embedding(lookup.LookupTable))  # for ids of shape [..., 1]
embedding_v2 = export("input")(_embedding(lookup.LookupTableV2))


@export("layers.nn")
def one_hot(input: Variable, depth: int | Variable, allow_out_of_range: bool = False) -> Variable:
    """For ids of shape [..., 1], a float32 tensor of shape [..., depth]."""
    return _one_hot(lookup.OneHot, input, depth, allow_out_of_range)


@export("input", "one_hot")
def one_hot_v2(
    input: Variable, depth: int | Variable, allow_out_of_range: bool = False
) -> Variable:
    """A float32 tensor with one more axis, of size `depth`."""
    return _one_hot(lookup.OneHotV2, input, depth, allow_out_of_range)


def _one_hot(
    kind: type[lookup.OneHot], ids: Variable, depth: int | Variable, lenient: bool
) -> Variable:
    number, tensor = one_size(depth, -1)
    op = kind(depth=number, allow_out_of_range=bool(lenient))
    return detached(apply(op, ids, tensor))
