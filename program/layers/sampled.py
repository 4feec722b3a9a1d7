"""Losses for very many classes, and draws of classes."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.program.dtypes import DTypeLike
from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.initializers import NumpyArrayInitializer
from feedline.program.layers.layer import Layer, apply, detached
from feedline.program.layers.tensor import assign
from feedline.program.ops.losses import SoftmaxWithCrossEntropy
from feedline.program.ops.sampled import classes, losses
from feedline.program.param_attr import AttrLike, ParamAttr


def _class_weights(
    layer: Layer, x: Variable, count: int, attr: AttrLike, bias_attr: AttrLike
) -> tuple[Variable, Variable | None]:
    weight = layer.parameter(attr, [count, x.shape[1]], x.dtype)
    if bias_attr is False:
        return weight, None
    return weight, layer.parameter(bias_attr, [count, 1], x.dtype, is_bias=True)


@export("layers.loss")
def nce(
    input: Variable,
    label: Variable,
    num_total_classes: int,
    sample_weight: Variable | None = None,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    num_neg_samples: int | None = None,
    name: str | None = None,
    sampler: str = "uniform",
    custom_dist: Sequence[float] | None = None,
    seed: int = 0,
    is_sparse: bool = False,
) -> Variable:
    """Noise-contrastive estimation. A seed other than 0 draws the same classes on every run."""
    if sampler not in losses.SAMPLERS:
        raise ValueError(f"sampler is one of {losses.SAMPLERS}, not {sampler!r}.")
    layer, count = Layer("nce", name), int(num_total_classes)
    weight, bias = _class_weights(layer, input, count, param_attr, bias_attr)
    tables: list[Variable | None] = [None] * 3
    if sampler == "custom_dist":
        if custom_dist is None or len(custom_dist) != count:
            raise ValueError(f"custom_dist needs a probability for each of the {count} classes.")
        fixed = ParamAttr(trainable=False)
        tables = [
            layer.parameter(fixed, [count], table.dtype, NumpyArrayInitializer(table))
            for table in _alias_tables(custom_dist)
        ]
    op = losses.NCE(
        num_total_classes=count,
        num_neg_samples=10 if num_neg_samples is None else int(num_neg_samples),
        sampler=losses.SAMPLERS.index(sampler),
        seed=seed,
        is_sparse=bool(is_sparse),
    )
    cost = layer.result(op, input, label, weight, bias, sample_weight, *tables)
    return cost / (op.num_neg_samples + 1)


def _alias_tables(chances: Sequence[float]) -> tuple[Any, ...]:
    """For Walker's method: a class drawn uniformly stays with its share, or becomes its alias."""
    shares, aliases = [chance * len(chances) for chance in chances], [-1] * len(chances)
    rich = deque(at for at, share in enumerate(shares) if share > 1)
    poor = deque(at for at, share in enumerate(shares) if share < 1)
    while rich and poor:
        giver, taker = rich.popleft(), poor.popleft()
        aliases[taker], shares[giver] = giver, shares[giver] + shares[taker] - 1
        if shares[giver] != 1:
            (rich if shares[giver] > 1 else poor).append(giver)
    for left in *rich, *poor:  # by rounding
        shares[left] = 1
    return np.array(chances, "float32"), np.array(aliases, "int32"), np.array(shares, "float32")


@export("layers.loss")
def hsigmoid(
    input: Variable,
    label: Variable,
    num_classes: int,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    name: str | None = None,
    path_table: Variable | None = None,
    path_code: Variable | None = None,
    is_custom: bool = False,
    is_sparse: bool = False,
) -> Variable:
    """Hierarchical sigmoid. For a tree of one's own, `num_classes` counts its inner nodes."""
    if any((path is None) == bool(is_custom) for path in (path_table, path_code)):
        raise ValueError("Pass is_custom=True, path_table and path_code together, or none of them.")
    if num_classes is None or (nodes := num_classes - (not is_custom)) < 1:
        raise ValueError(f"num_classes={num_classes} leaves the tree without an inner node.")
    layer = Layer("hierarchical_sigmoid", name)
    weight, bias = _class_weights(layer, input, nodes, param_attr, bias_attr)
    op = losses.HierarchicalSigmoid(
        num_classes=num_classes, is_sparse=bool(is_sparse and is_custom)
    )
    return layer.result(op, input, weight, label, path_table, path_code, bias)


@export("layers.loss")
def sampled_softmax_with_cross_entropy(
    logits: Variable,
    label: Variable,
    num_samples: int,
    num_true: int = 1,
    remove_accidental_hits: bool = True,
    use_customized_samples: bool = False,
    customized_samples: Variable | None = None,
    customized_probabilities: Variable | None = None,
    seed: int = 0,
) -> Variable:
    """The cross entropy among the label and `num_samples` classes drawn by Zipf's law."""
    layer = Layer("sample_logits")
    op = classes.SampleLogits(
        use_customized_samples=bool(use_customized_samples),
        remove_accidental_hits=bool(remove_accidental_hits),
        num_samples=num_samples,
        seed=seed,
    )
    if label.shape[-1] > 1:
        raise ValueError(f"As in Paddle, a sample has one label, but the labels are {label!r}.")
    # Paddle's op wants these as outputs too, so it gets copies.
    own = [
        None if x is None else detached(assign(x))
        for x in (customized_samples, customized_probabilities)
    ]
    few, place, *_ = layer.apply(op, logits, label, *own, out=(None, None, *own))
    loss = layer.result(SoftmaxWithCrossEntropy(), few, place)
    return loss / num_true


@export("layers.loss")
def bpr_loss(input: Variable, label: Variable, name: str | None = None) -> Variable:
    return apply(losses.BPRLoss(), input, label, name=name)


@export("layers.nn")
def sampling_id(
    x: Variable,
    min: float = 0.0,
    max: float = 1.0,
    seed: int | None = 0,
    dtype: DTypeLike = "float32",
) -> Variable:
    """A column drawn by each row's probabilities: int64 whatever `dtype` says, as in Paddle."""
    return apply(classes.SamplingId(min=float(min), max=float(max), seed=seed or 0), x)
