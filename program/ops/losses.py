"""Losses. None is reduced: each gives one value per sample or per element."""

import math
from collections.abc import Sequence

import numpy as np

from feedline.program.ops.base import (
    Array,
    Context,
    IndexRange,
    Op,
    Shape,
    Spec,
    agree,
    normal_axis,
    require_floats,
    require_integers,
)
from feedline.program.ops.math import same_dtype
from feedline.program.ops.shapes import shape_record

IGNORE = -100
_HUGE = 1e20  # Paddle's loss for a probability of zero
_MAX_TABLE = 4096  # labels up to which a table of weights beats comparing


def _one_per_sample(shape: Shape, axis: int) -> Shape:
    axis = normal_axis(axis, len(shape))
    return (*shape[:axis], 1, *shape[axis + 1 :])


def _check_labels(x: Spec, label: Spec, *shapes: Shape) -> None:
    require_floats(x)
    if not any(agree(label.shape, shape) for shape in shapes):
        raise ValueError(
            f"an input of shape {list(x.shape)} needs labels of shape {list(shapes[0])}, not "
            f"{list(label.shape)}"
        )


def _class_loss(x: Spec, label: Spec, soft: bool, axis: int = -1) -> Spec:
    shape = _one_per_sample(x.shape, axis)
    if soft:
        same_dtype(x, label)
        _check_labels(x, label, x.shape)
        return x.like(shape)
    require_integers(label, "without soft_label=True, labels")
    _check_labels(x, label, shape, shape[:-1] if shape[-1] == 1 else shape)
    return x.like(shape[: len(label.shape)])


class _Picked:
    """The element of each sample that its label names, found in the flattened array.

    With small batches the number of array calls sets the pace, so nothing is computed unasked.
    """

    def __init__(self, ctx: Context, shape: Shape, label: Array, axis: int, ignore: int) -> None:
        axis %= len(shape)
        self.xp, self.machine, self.label, self.ignore = ctx.xp, ctx.machine, label, ignore
        self.classes, stride = shape[axis], math.prod(shape[axis + 1 :])
        rows = np.arange(math.prod(shape[:axis]))[:, None] * (self.classes * stride)
        starts = ctx.machine.constant((rows + np.arange(stride)).reshape(label.shape))
        if not 0 <= ignore < self.classes:  # the only label that may be no class: any will do
            label = self.xp.maximum(label, 0) if ignore < 0 else label % self.classes
        self.positions = starts + (label if stride == 1 else label * stride)

    def of(self, x: Array) -> Array:
        return x.reshape(-1).take(self.positions)

    def weighted(self, values: Array, weight: float) -> Array:
        """`values` times `weight`, but zero where the label is ignored."""
        if abs(self.ignore) > _MAX_TABLE or self.classes > _MAX_TABLE:
            return values * weight * (self.label != self.ignore)
        table = np.full(self.classes + abs(self.ignore), weight, values.dtype)
        table[self.ignore] = 0
        return values * self.machine.constant(table).take(self.label)

    def scattered(self, values: Array, like: Array) -> Array:
        flat = self.xp.zeros(like.size, like.dtype)
        flat[self.positions] = values
        return flat.reshape(like.shape)


class CrossEntropy(Op, type="cross_entropy", inputs="X Label", outputs="Y"):
    """Of probabilities, along the last axis."""

    soft_label: bool = False
    ignore_index: int = IGNORE

    def infer(self, x: Spec, label: Spec) -> Spec:
        return _class_loss(x, label, self.soft_label)

    def compute(self, ctx: Context, x: Array, label: Array) -> Array:
        xp = ctx.xp
        if self.soft_label:
            return -(label * xp.maximum(xp.log(x), -_HUGE)).sum(-1, keepdims=True)
        return _hard_cross_entropy(ctx, x, label, self.ignore_index)[0]

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, label: Array) -> Array:
        return -dy * label / x if self.soft_label else _hard_cross_entropy_grad(ctx, dy, x)

    def grad_slots(self) -> Sequence[int]:
        return (0,)

    def index_range(self, x: Spec, label: Spec) -> IndexRange | None:
        return None if self.soft_label else IndexRange(1, x.shape[-1], self.ignore_index)


class HardCrossEntropy(Op, type="cross_entropy2", inputs="X Label", outputs="Y MatchX XShape"):
    ignore_index: int = IGNORE

    def infer(self, x: Spec, label: Spec) -> tuple[Spec, Spec, Spec]:
        loss = _class_loss(x, label, soft=False)
        return loss, Spec(loss.shape, x.dtype), shape_record(x)

    def compute(self, ctx: Context, x: Array, label: Array) -> Array:
        return _hard_cross_entropy(ctx, x, label, self.ignore_index)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, label: Array) -> Array:
        return _hard_cross_entropy_grad(ctx, dy, x)

    def index_range(self, x: Spec, label: Spec) -> IndexRange:
        return IndexRange(1, x.shape[-1], self.ignore_index)


def _hard_cross_entropy(ctx: Context, x: Array, label: Array, ignore: int) -> tuple[Array, Array]:
    picked = _Picked(ctx, x.shape, label, -1, ignore)
    matched = picked.of(x)
    ctx.saved = picked, matched
    return picked.weighted(ctx.xp.maximum(ctx.xp.log(matched), -_HUGE), -1), matched


def _hard_cross_entropy_grad(ctx: Context, dy: Array, x: Array) -> Array:
    picked, matched = ctx.saved
    return picked.scattered(ctx.xp.where(picked.label == picked.ignore, 0, -dy / matched), x)


class SoftmaxWithCrossEntropy(
    Op, type="softmax_with_cross_entropy", inputs="Logits Label", outputs="Loss Softmax"
):
    soft_label: bool = False
    ignore_index: int = IGNORE
    numeric_stable_mode: bool = True  # always is
    axis: int = -1

    def infer(self, logits: Spec, label: Spec) -> tuple[Spec, Spec]:
        return _class_loss(logits, label, self.soft_label, self.axis), logits

    def compute(self, ctx: Context, logits: Array, label: Array) -> Array:
        xp = ctx.xp
        shifted = xp.maximum(logits - logits.max(self.axis, keepdims=True), -64)  # as in softmax
        e = xp.exp(shifted)
        total = e.sum(self.axis, keepdims=True)
        softmax = e / total
        if self.soft_label:
            ctx.saved = softmax, None
            return (label * (xp.log(total) - shifted)).sum(self.axis, keepdims=True), softmax
        picked = _Picked(ctx, logits.shape, label, self.axis, self.ignore_index)
        ctx.saved = softmax, picked
        return picked.weighted(xp.log(total).reshape(label.shape) - picked.of(shifted), 1), softmax

    def grad(self, ctx: Context, dy: Array, y: Array, logits: Array, label: Array) -> Array:
        softmax, picked = ctx.saved
        if picked is None:
            return dy * (softmax - label)  # Paddle takes each row of labels to sum to one
        # In Paddle a class that is ignored has no loss, yet it keeps its gradient.
        if not 0 <= self.ignore_index < picked.classes:
            dy = picked.weighted(dy, 1)
        spread = softmax * dy.reshape(_one_per_sample(logits.shape, self.axis))
        return spread - picked.scattered(dy, logits)

    def grad_slots(self) -> Sequence[int]:
        return (0,)

    def index_range(self, logits: Spec, label: Spec) -> IndexRange | None:
        if self.soft_label:
            return None
        return IndexRange(1, logits.shape[self.axis], self.ignore_index)


class PerElement(Op):
    """A loss of each prediction against its own label. Labels get no gradient."""

    def infer(self, x: Spec, label: Spec) -> Spec:
        same_dtype(x, label)
        _check_labels(x, label, x.shape)
        return x

    def grad_slots(self) -> Sequence[int]:
        return (0,)


class SigmoidCrossEntropy(PerElement, type="sigmoid_cross_entropy_with_logits", inputs="X Label"):
    ignore_index: int = IGNORE
    normalize: bool = False

    def compute(self, ctx: Context, x: Array, label: Array) -> Array:
        xp = ctx.xp
        weight = (xp.trunc(label) != self.ignore_index).astype(x.dtype)
        if self.normalize:  # Paddle cuts off a label's fraction to ignore it, but not to count it
            counted = (label != self.ignore_index).astype(x.dtype)
            weight = weight / xp.maximum(counted.sum(keepdims=True), 1)
        ctx.saved = weight
        return (xp.maximum(x, 0) - x * label + xp.log1p(xp.exp(-xp.abs(x)))) * weight

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, label: Array) -> Array:
        return dy * (1 / (1 + ctx.xp.exp(-x)) - label) * ctx.saved


class LogLoss(PerElement, type="log_loss", inputs="Predicted Labels", outputs="Loss"):
    epsilon: float = 1e-4

    def compute(self, ctx: Context, p: Array, label: Array) -> Array:
        yes, no = ctx.saved = p + self.epsilon, 1 - p + self.epsilon
        return (label - 1) * ctx.xp.log(no) - label * ctx.xp.log(yes)

    def grad(self, ctx: Context, dy: Array, y: Array, p: Array, label: Array) -> Array:
        yes, no = ctx.saved
        return dy * ((1 - label) / no - label / yes)


class LabelSmooth(Op, type="label_smooth", inputs="X PriorDist?"):
    epsilon: float = 0.0

    def infer(self, x: Spec, prior: Spec | None) -> Spec:
        require_floats(x)
        if prior and -1 not in prior.shape and math.prod(prior.shape) != x.shape[-1]:
            raise ValueError(f"prior_dist {list(prior.shape)} does not fit {x.shape[-1]} classes")
        same_dtype(x, prior or x)
        return x

    def compute(self, ctx: Context, x: Array, prior: Array) -> Array:
        share = 1 / x.shape[-1] if prior is None else prior.reshape(-1)
        return x * (1 - self.epsilon) + share * self.epsilon

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, prior: Array) -> Array:
        return dy * (1 - self.epsilon)

    def grad_slots(self) -> Sequence[int]:
        return (0,)
