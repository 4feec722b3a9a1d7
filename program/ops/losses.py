"""Losses. None is reduced: each gives one value per sample or per element."""

import math
from collections.abc import Sequence
from typing import Any

from feedline.program.ops.activations import sigmoid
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
    """The element of each sample that its label names."""

    def __init__(self, shape: Shape, label: Array, axis: int, ignore: int) -> None:
        self.shape, self.label, self.ignore = _one_per_sample(shape, axis), label, ignore
        self.axis, self.classes = axis % len(shape), shape[axis]

    def of(self, xp: Any, x: Array) -> Array:
        label = self.label.reshape(self.shape)
        if not 0 <= self.ignore < self.classes:  # the only label that may be no class: any will do
            label = xp.maximum(label, 0) if self.ignore < 0 else xp.minimum(label, self.classes - 1)
        return xp.take_along_axis(x, label, self.axis).reshape(self.label.shape)

    def counted(self, values: Array) -> Array:
        """`values`, but zero where the label is ignored."""
        return values * (self.label != self.ignore)

    def scattered(self, xp: Any, values: Array) -> Array:
        classes = xp.arange(self.classes).reshape(-1, *[1] * (len(self.shape) - 1 - self.axis))
        return xp.where(self.label.reshape(self.shape) == classes, values.reshape(self.shape), 0)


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
        return -dy * label / x if self.soft_label else _hard_cross_entropy_grad(ctx, dy)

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
        return _hard_cross_entropy_grad(ctx, dy)

    def index_range(self, x: Spec, label: Spec) -> IndexRange:
        return IndexRange(1, x.shape[-1], self.ignore_index)


def _hard_cross_entropy(ctx: Context, x: Array, label: Array, ignore: int) -> tuple[Array, Array]:
    picked = _Picked(x.shape, label, -1, ignore)
    matched = picked.of(ctx.xp, x)
    ctx.saved = picked, matched
    return picked.counted(-ctx.xp.maximum(ctx.xp.log(matched), -_HUGE)), matched


def _hard_cross_entropy_grad(ctx: Context, dy: Array) -> Array:
    picked, matched = ctx.saved
    return picked.scattered(ctx.xp, ctx.xp.where(picked.label == picked.ignore, 0, -dy / matched))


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
        picked = _Picked(logits.shape, label, self.axis, self.ignore_index)
        ctx.saved = softmax, picked
        return picked.counted(xp.log(total).reshape(label.shape) - picked.of(xp, shifted)), softmax

    def grad(self, ctx: Context, dy: Array, y: Array, logits: Array, label: Array) -> Array:
        softmax, picked = ctx.saved
        if picked is None:
            return dy * (softmax - label)  # Paddle takes each row of labels to sum to one
        # In Paddle a class that is ignored has no loss, yet it keeps its gradient.
        if not 0 <= self.ignore_index < picked.classes:
            dy = picked.counted(dy)
        spread = softmax * dy.reshape(_one_per_sample(logits.shape, self.axis))
        return spread - picked.scattered(ctx.xp, dy)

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
        return dy * (sigmoid(ctx, x) - label) * ctx.saved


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
