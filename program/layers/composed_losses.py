"""Losses that are a few lines of other layers."""

from feedline.program import unique_name
from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers import activations as fn
from feedline.program.layers.indexing import gather
from feedline.program.layers.labels import as_indices
from feedline.program.layers.layer import Layer, detached
from feedline.program.layers.lookup import one_hot
from feedline.program.layers.losses import softmax_with_cross_entropy
from feedline.program.layers.math import (
    cast,
    clip,
    elementwise_max,
    matmul,
    reduce_mean,
    reduce_sum,
)
from feedline.program.layers.scatter import scatter
from feedline.program.layers.shapes import flatten, reshape, transpose
from feedline.program.layers.tensor import assign, fill_constant, ones_like, zeros_like
from feedline.program.param_attr import AttrLike


def _huber(error: Variable, delta: float) -> Variable:
    near = clip(error, -delta, delta)
    return near * (error - near * 0.5)


@export("layers.loss")
def huber_loss(input: Variable, label: Variable, delta: float) -> Variable:
    """Half the squared error up to `delta`, and a straight line from there."""
    return _huber(label - input, delta)


@export("layers.nn")
def smooth_l1(
    x: Variable,
    y: Variable,
    inside_weight: Variable | None = None,
    outside_weight: Variable | None = None,
    sigma: float | None = None,
) -> Variable:
    """For each sample, the summed error, which is squared where it is below 1 / sigma ** 2."""
    sharpness = 1.0 if sigma is None else sigma**2
    error = x - y if inside_weight is None else (x - y) * detached(assign(inside_weight))
    loss = _huber(error, 1 / sharpness) * sharpness
    loss = loss if outside_weight is None else loss * detached(assign(outside_weight))
    return reduce_sum(flatten(loss), 1, keep_dim=True, name=unique_name.generate("smooth_l1_loss"))


@export("layers.loss")
def kldiv_loss(
    x: Variable, target: Variable, reduction: str = "mean", name: str | None = None
) -> Variable:
    """target * (log(target) - x), with "none", "sum", "mean" or "batchmean" as its reduction."""
    if reduction not in ("none", "sum", "mean", "batchmean"):
        raise ValueError(f"reduction must be none, sum, mean or batchmean, not {reduction!r}.")
    target = detached(fn.relu(target))
    loss = target * (fn.log(target + (target == 0)) - x)
    if reduction == "batchmean":
        return reduce_mean(reduce_sum(flatten(loss), 1))
    return (
        loss if reduction == "none" else (reduce_sum if reduction == "sum" else reduce_mean)(loss)
    )


@export("layers.loss")
def rank_loss(
    label: Variable, left: Variable, right: Variable, name: str | None = None
) -> Variable:
    """RankNet's loss. `label` is the probability that `left` ranks higher."""
    lead = left - right
    return fn.softplus(lead) - lead * detached(assign(label))


@export("layers.loss")
def margin_rank_loss(
    label: Variable, left: Variable, right: Variable, margin: float = 0.1, name: str | None = None
) -> Variable:
    """`label` is 1 where `left` ranks higher, and -1 where `right` does."""
    return fn.relu((right - left) * detached(assign(label)) + margin, name)


@export("layers.loss")
def teacher_student_sigmoid_loss(
    input: Variable,
    label: Variable,
    soft_max_up_bound: float = 15.0,
    soft_max_lower_bound: float = -15.0,
) -> Variable:
    """A label is a click plus a teacher's score; without a teacher, -1 for a click and else -2.

    An input outside the bounds gets no gradient.
    """
    target = detached(fn.relu(label) + cast(label >= -1, label.dtype) * (label < 0))
    bounded = clip(input, soft_max_lower_bound, soft_max_up_bound)
    x = bounded + detached(input - bounded)
    return fn.softplus(x) * (cast(label >= 0, x.dtype) + 1) - x * target


@export("layers.nn")
def dice_loss(
    input: Variable, label: Variable, epsilon: float = 1e-5, name: str | None = None
) -> Variable:
    truth, axes = one_hot(label, input.shape[-1]), list(range(1, len(input.shape)))
    total = reduce_sum(input, axes) + reduce_sum(truth, axes) + epsilon
    return reduce_mean(1 - reduce_sum(input * truth, axes) * 2 / total)


@export("layers.loss")
def npair_loss(
    anchor: Variable, positive: Variable, labels: Variable, l2_reg: float = 0.002
) -> Variable:
    column = reshape(labels, [-1, 1])
    same = cast(column - transpose(column, [1, 0]) == 0, anchor.dtype)
    shares = same / reduce_sum(same, 1, keep_dim=True)
    size = reduce_mean(reduce_sum(fn.square(anchor), 1) + reduce_sum(fn.square(positive), 1))
    losses = softmax_with_cross_entropy(matmul(anchor, positive, False, True), shares, True)
    return size * (l2_reg / 4) + reduce_mean(reduce_sum(shares * losses, 0))


@export("layers.loss")
def center_loss(
    input: Variable,
    label: Variable,
    num_classes: int,
    alpha: float | Variable,
    param_attr: AttrLike,
    update_center: bool = True,
) -> Variable:
    """Half the squared distance to the class's centre, which each run moves at the rate `alpha`."""
    centres = Layer("center_loss").parameter(param_attr, [num_classes, input.shape[1]], input.dtype)
    label = reshape(as_indices(label), [-1])
    offsets = input - gather(detached(centres), label)
    if update_center:
        sums, counts = (
            scatter(zeros_like(centres), label, rows, overwrite=False)
            for rows in (offsets, ones_like(offsets))
        )
        assign(centres + detached(sums / (counts + 1) * alpha), centres)
    return reduce_sum(fn.square(offsets), 1, keep_dim=True) * 0.5


@export("layers.detection")
def sigmoid_focal_loss(
    x: Variable, label: Variable, fg_num: Variable, gamma: float = 2.0, alpha: float = 0.25
) -> Variable:
    """Labels count from 1. A 0 is the background, and -1 is ignored."""
    positive = cast(one_hot(label - 1, x.shape[1], allow_out_of_range=True), x.dtype)
    weight = (1 - alpha + positive * (2 * alpha - 1)) * (label != -1)
    count = elementwise_max(cast(fg_num, x.dtype), fill_constant([1], x.dtype, 1))
    wrongness = x * (1 - positive * 2)
    return fn.exp(fn.logsigmoid(wrongness) * gamma) * fn.softplus(wrongness) * (weight / count)
