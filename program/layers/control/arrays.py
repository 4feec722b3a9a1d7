"""Tensor arrays, and the rank tables that order sequences by length."""

from feedline.program.dtypes import DTypeLike, VarType
from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.layer import Layer, apply, detached
from feedline.program.ops.control import arrays, ranks


@export("layers.control_flow")
def create_array(dtype: DTypeLike) -> Variable:
    return _new_array(Layer("array"), dtype)


def _new_array(layer: Layer, dtype: DTypeLike) -> Variable:
    return layer.block.create_var(f"{layer.name}.out", (), dtype, 0, VarType.LOD_TENSOR_ARRAY)


def _checked(array: Variable) -> Variable:
    if getattr(array, "type", None) != VarType.LOD_TENSOR_ARRAY:
        raise TypeError(f"array must be a tensor array, as from create_array, not {array!r}.")
    return array


@export("layers.control_flow")
def array_write(x: Variable, i: Variable, array: Variable | None = None) -> Variable:
    """Set position `i` of `array`, or of a new one, and return that."""
    layer = Layer("array_write")
    array = _new_array(layer, "float32") if array is None else _checked(array)
    return layer.result(arrays.WriteToArray(), x, i, array, out=array)


@export("layers.control_flow")
def array_read(array: Variable, i: Variable) -> Variable:
    return Layer("array_read").result(arrays.ReadFromArray(), _checked(array), i)


@export("layers.control_flow")
def array_length(array: Variable) -> Variable:
    return detached(Layer("array_length").result(arrays.ArrayLength(), _checked(array)))


@export("layers.tensor")
def tensor_array_to_tensor(
    input: Variable, axis: int = 1, name: str | None = None, use_stack: bool = False
) -> tuple[Variable, Variable]:
    """The items joined or stacked along `axis`, and the size that each had on it."""
    op = arrays.ArrayToTensor(axis=axis, use_stack=bool(use_stack))
    joined, sizes = Layer(op.type, name).apply(op, input)
    return joined, sizes


@export("layers.control_flow")
def is_empty(x: Variable, cond: Variable | None = None) -> Variable:
    return detached(apply(arrays.IsEmpty(), x, out=cond))


@export("layers.control_flow")
def lod_rank_table(x: Variable, level: int = 0) -> Variable:
    return apply(ranks.MakeRankTable(level=level), x)


@export("layers.control_flow")
def max_sequence_len(rank_table: Variable) -> Variable:
    return apply(ranks.MaxSequenceLength(), rank_table)


@export("layers.control_flow")
def lod_tensor_to_array(x: Variable, table: Variable) -> Variable:
    return apply(ranks.SplitIntoSteps(), x, table)


@export("layers.control_flow")
def array_to_lod_tensor(x: Variable, table: Variable) -> Variable:
    return apply(ranks.JoinSteps(), x, table)


@export("layers.control_flow")
def shrink_memory(x: Variable, i: Variable, table: Variable) -> Variable:
    return apply(ranks.ShrinkMemory(), x, i, table)


@export("layers.control_flow")
def reorder_lod_tensor_by_rank(x: Variable, rank_table: Variable) -> Variable:
    """The entries of x in the order of the table's sequences, longest first."""
    if rank_table.type != VarType.LOD_RANK_TABLE:
        raise TypeError(f"rank_table must come from lod_rank_table, but it is {rank_table!r}.")
    return apply(ranks.ReorderByRank(), x, rank_table)
