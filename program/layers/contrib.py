"""Layers of `fluid.contrib`: fused and partial arithmetic, and the trees of a deep match."""

import itertools
from collections.abc import Sequence
from typing import Any

from feedline.program.dtypes import DTypeLike, var_type
from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.initializers import Constant
from feedline.program.layers import math
from feedline.program.layers.layer import Layer, detached, listed
from feedline.program.layers.shapes import concat, unsqueeze
from feedline.program.ops.trees import TreeChildren, TreeSampler
from feedline.program.param_attr import AttrLike

_BINARY = {"elementwise_add": math.elementwise_add, "elementwise_mul": math.elementwise_mul}


@export("contrib.layers")
def fused_elemwise_activation(
    x: Variable,
    y: Variable,
    functor_list: str | list[str],
    axis: int = -1,
    scale: float = 0.0,
    save_intermediate_out: bool = True,
) -> Variable:
    """binary(x, unary(y)) for [binary, unary], and unary(binary(x, y)) for [unary, binary]."""
    names = functor_list.split(",") if isinstance(functor_list, str) else functor_list
    if len(names) != 2 or (names[0] in _BINARY) == (names[1] in _BINARY):
        raise ValueError(f"functor_list needs one of {', '.join(_BINARY)} and an activation.")

    def unary(name: str, value: Variable) -> Variable:
        return math.scale(value, scale) if name == "scale" else Layer(name).activate(value, name)

    outer, inner = names
    if outer in _BINARY:
        return _BINARY[outer](x, unary(inner, y), axis)
    return unary(outer, _BINARY[inner](x, y, axis))


def _columns(inputs: Any, start: int, length: int) -> list[Variable]:
    return [x[:, start : None if length < 0 else start + length or None] for x in listed(inputs)]


@export("contrib.layers")
def partial_concat(input: Sequence[Variable], start_index: int = 0, length: int = -1) -> Variable:
    return concat(_columns(input, start_index, length), 1)


@export("contrib.layers")
def partial_sum(input: Sequence[Variable], start_index: int = 0, length: int = -1) -> Variable:
    return math.sums(_columns(input, start_index, length))


@export("contrib.layers")
def tdm_child(
    x: Variable,
    node_nums: int,
    child_nums: int,
    param_attr: AttrLike = None,
    dtype: DTypeLike = "int32",
) -> tuple[Variable, ...]:
    """Each node's children, or zeros, and which of them are items.

    The parameter has a row for each node: its item or 0, its level, its parent and its children.
    """
    layer = Layer("tdm_child")
    tree = detached(layer.parameter(param_attr, [node_nums, 3 + child_nums], dtype, Constant()))
    return tuple(layer.apply(TreeChildren(child_nums=child_nums, dtype=var_type(dtype)), x, tree))


@export("contrib.layers")
def tdm_sampler(
    x: Variable,
    neg_samples_num_list: Sequence[int],
    layer_node_num_list: Sequence[int],
    leaf_node_num: int,
    tree_travel_attr: AttrLike = None,
    tree_layer_attr: AttrLike = None,
    output_positive: bool = True,
    output_list: bool = True,
    seed: int = 0,
    tree_dtype: DTypeLike = "int32",
    dtype: DTypeLike = "int32",
) -> tuple[Any, ...]:
    """Nodes on and off each leaf's path, their labels and a mask, as a whole or level by level."""
    layer, offsets = Layer("tdm_sampler"), [0, *itertools.accumulate(layer_node_num_list)]
    op = TreeSampler(
        neg_samples_num_list=list(neg_samples_num_list),
        layer_offset_lod=offsets,
        output_positive=bool(output_positive),
        seed=seed,
        dtype=var_type(dtype),
    )
    paths = layer.parameter(tree_travel_attr, [leaf_node_num, len(offsets) - 1], tree_dtype)
    nodes = layer.parameter(tree_layer_attr, [offsets[-1], 1], tree_dtype)
    results = tuple(map(detached, layer.apply(op, x, paths, nodes)))
    if not output_list:
        return results
    widths = (count + op.output_positive for count in neg_samples_num_list)
    levels = list(itertools.pairwise(itertools.accumulate(widths, initial=0)))
    return tuple([detached(unsqueeze(each[:, a:b], 2)) for a, b in levels] for each in results)
