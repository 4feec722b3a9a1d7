"""Layers that find, read or write elements by their positions."""

from collections.abc import Sequence

from feedline.program.dtypes import DTypeLike, var_type
from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.labels import as_indices
from feedline.program.layers.layer import Layer, apply, detached
from feedline.program.layers.sizes import SizesLike
from feedline.program.layers.tensor import zeros
from feedline.program.ops import ordering
from feedline.program.ops import scatter as ops


@export("layers.nn")
def gather_nd(input: Variable, index: Variable, name: str | None = None) -> Variable:
    """The last axis of `index` holds coordinates on the input's leading axes."""
    return apply(ops.GatherNd(), input, as_indices(index), name=name)


@export("layers.nn")
def index_sample(x: Variable, index: Variable) -> Variable:
    """From each row of `x`, the columns that the same row of `index` names."""
    return apply(ops.IndexSample(), x, as_indices(index))


@export("layers.nn")
def scatter(
    input: Variable,
    index: Variable,
    updates: Variable,
    name: str | None = None,
    overwrite: bool = True,
) -> Variable:
    """`input` with new rows at `index`. Of repeats the last counts, or else their sum."""
    op = ops.Scatter(overwrite=bool(overwrite))
    return apply(op, input, as_indices(index), updates, name=name)


@export("layers.nn")
def scatter_nd_add(
    ref: Variable, index: Variable, updates: Variable, name: str | None = None
) -> Variable:
    return apply(ops.ScatterNdAdd(), ref, as_indices(index), updates, name=name)


@export("layers.nn")
def scatter_nd(
    index: Variable, updates: Variable, shape: SizesLike, name: str | None = None
) -> Variable:
    return scatter_nd_add(zeros(shape, updates.dtype), index, updates, name)


@export("layers.nn")
def multiplex(inputs: Sequence[Variable], index: Variable) -> Variable:
    """Each row from the input that `index` names for it."""
    return apply(ops.Multiplex(), as_indices(index), list(inputs))


@export("layers.nn")
def shard_index(
    input: Variable, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1
) -> Variable:
    """Each index's place within one of `nshards` equal parts, or `ignore_value` if in another."""
    if not 0 <= shard_id < nshards:
        raise ValueError(f"shard_id must be from 0 to {nshards - 1}, not {shard_id}.")
    size = -(-index_num // nshards)
    place = input - shard_id * size
    return detached((place - ignore_value) * (place >= 0) * (place < size) + ignore_value)


@export("layers.nn")
def where(condition: Variable) -> Variable:
    """The coordinates of the elements that are true, one in each row."""
    return apply(ordering.WhereIndex(), condition)


@export("layers.nn")
def unique(x: Variable, dtype: DTypeLike = "int32") -> tuple[Variable, ...]:
    """The values in the order in which they first occur, and where each element is among them."""
    return tuple(Layer("unique").apply(ordering.Unique(dtype=var_type(dtype)), x))


@export("layers.nn")
def unique_with_counts(x: Variable, dtype: DTypeLike = "int32") -> tuple[Variable, ...]:
    op = ordering.UniqueWithCounts(dtype=var_type(dtype))
    return tuple(Layer(op.type).apply(op, x))


@export("layers.tensor")
def argsort(
    input: Variable, axis: int = -1, descending: bool = False, name: str | None = None
) -> tuple[Variable, Variable]:
    """The sorted values and their indices."""
    op = ordering.ArgSort(axis=axis, descending=bool(descending))
    values, indices = Layer("argsort", name).apply(op, input)
    return detached(values), detached(indices)
