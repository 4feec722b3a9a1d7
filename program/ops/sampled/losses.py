"""Losses for very many classes."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from feedline.program.ops.activations import sigmoid, softplus
from feedline.program.ops.base import (
    Array,
    Context,
    IndexRange,
    Op,
    Spec,
    agree,
    require_floats,
    require_integers,
)
from feedline.program.ops.sampled.classes import fractions, log_uniform, log_uniform_chance
from feedline.program.ops.sampled.twister import seeded_pairs
from feedline.program.ops.sparse import SparseRows, sum_rows

SAMPLERS = "uniform", "log_uniform", "custom_dist"


def _per_sample(x: Spec, label: Spec, weight: Spec | None = None, labels: int = 1) -> Spec:
    require_floats(x)
    require_integers(label, "labels")
    if len(x.shape) != 2 or not agree(label.shape, (x.shape[0], labels)):
        raise ValueError(
            f"needs an input of shape [N, width] and labels of shape [N, 1], not {list(x.shape)} "
            f"and {list(label.shape)}"
        )
    if weight is not None and not agree(weight.shape[1:], x.shape[1:]):
        raise ValueError(f"input {list(x.shape)} does not fit weight {list(weight.shape)}")
    return x.like((x.shape[0], 1))


class _Scores:
    """Each sample's products with its own few rows of a weight."""

    def __init__(self, x: Array, weight: Array, bias: Array, rows: Array) -> None:
        self.x, self.rows, self.height = x, rows.reshape(rows.size), weight.shape[0]
        self.picked, self.has_bias = weight.take(rows, 0), bias is not None
        self.values = (self.picked * x[:, None]).sum(2)
        if bias is not None:
            self.values = self.values + bias.reshape(self.height).take(rows)

    def gradients(self, xp: Any, dy: Array) -> tuple[Array, SparseRows, Array]:
        drows = (dy[:, :, None] * self.x[:, None]).reshape(dy.size, self.x.shape[1])
        dbias = (
            sum_rows(xp, self.height, self.rows, dy.reshape(dy.size, 1)) if self.has_bias else None
        )
        return (
            (dy[:, :, None] * self.picked).sum(1),
            SparseRows(self.rows, drows, self.height),
            dbias,
        )


class NCE(
    Op,
    type="nce",
    inputs="Input Label Weight Bias? SampleWeight? "
    "CustomDistProbs? CustomDistAlias? CustomDistAliasProbs?",
    outputs="Cost",
):
    """Noise-contrastive estimation: tells each sample's labels from classes drawn at random."""

    num_total_classes: int = 2
    num_neg_samples: int = 10
    sampler: int = 0
    seed: int = 0
    is_sparse: bool = False
    remote_prefetch: bool = False  # Paddle sets it with is_sparse; it needs a parameter server
    scratch_outputs = "SampleLogits", "SampleLabels"
    neutral_attrs: ClassVar = {"custom_neg_classes": ((),)}

    def infer(self, x: Spec, label: Spec, weight: Spec, *rest: Spec | None) -> Spec:
        if self.num_neg_samples < 1 or not 1 < self.num_total_classes == weight.shape[0]:
            raise ValueError(
                "needs num_neg_samples from 1, and a weight for each of 2 or more classes"
            )
        if self.sampler not in (0, 1) and (self.sampler != 2 or None in rest[2:]):
            raise ValueError(f"sampler {self.sampler} is unknown, or lacks its tables")
        return Spec(_per_sample(x, label, weight, -1).shape, x.dtype)

    def _drawn(self, ctx: Context, size: int, aliases: Array, shares: Array) -> Array:
        count = self.num_total_classes
        if self.sampler == 0:
            return (fractions(ctx, self.seed, size) * count).astype("int64")
        if self.sampler == 1:  # Paddle never draws the last class
            return log_uniform(ctx.xp, fractions(ctx, self.seed, size), count - 1)
        draws = fractions(ctx, self.seed, 2 * size, seeded_pairs).reshape(size, 2)
        alias = aliases.take(own := (draws[:, 0] * count).astype("int64"))
        return ctx.xp.where((draws[:, 1] > shares.take(own)) & (alias >= 0), alias, own)

    def compute(self, ctx: Context, x: Array, label: Array, weight: Array, *rest: Array) -> Array:
        bias, importance, chances, aliases, shares = rest
        xp, (rows, true), negatives = ctx.xp, label.shape, self.num_neg_samples
        drawn = self._drawn(ctx, rows * negatives, aliases, shares).reshape(rows, negatives)
        classes = xp.concatenate([label, drawn], 1)
        if self.sampler == 1:
            chance = log_uniform_chance(xp, classes, self.num_total_classes - 1)
        else:
            chance = chances.take(classes) if self.sampler else 1 / self.num_total_classes
        scores, sign = _Scores(x, weight, bias, classes), xp.ones(true + negatives, x.dtype)
        sign[:true] = -1
        # The log-odds that a class is the model's and not the noise's, negated for the labels.
        noise = xp.log(xp.ones_like(scores.values) * (chance * negatives)).astype(x.dtype)
        odds = (-softplus(ctx, -scores.values) - noise) * sign
        importance = 1 if importance is None else importance.reshape(rows, 1)
        ctx.out_lod = ()
        ctx.saved = scores, sigmoid(ctx, odds) * sign * sigmoid(ctx, -scores.values) * importance
        return softplus(ctx, odds).sum(1, keepdims=True) * importance

    def grad(self, ctx: Context, dy: Array, *_: Array) -> Any:
        scores, slopes = ctx.saved
        dx, dweight, dbias = scores.gradients(ctx.xp, dy * slopes)
        return dx, None, dweight, dbias

    def grad_slots(self) -> Sequence[int]:
        return 0, 2, 3

    def index_range(self, *_: Spec, **__: Any) -> IndexRange:
        return IndexRange(1, self.num_total_classes)


class HierarchicalSigmoid(
    Op, type="hierarchical_sigmoid", inputs="X W Label PathTable? PathCode? Bias?"
):
    """The loss of each turn on the way to a label in a binary tree, by default a complete one.

    A path of one's own ends at its first negative node. As in Paddle, each unused turn costs log 2.
    """

    num_classes: int = 2
    is_sparse: bool = False
    remote_prefetch: bool = False
    scratch_outputs = "PreOut", "W_Out"

    def infer(
        self,
        x: Spec,
        weight: Spec,
        label: Spec,
        nodes: Spec | None,
        turns: Spec | None,
        bias: Spec | None,
    ) -> Spec:
        if (nodes and nodes.shape[1:]) != (turns and turns.shape[1:]):
            raise ValueError("path_table and path_code must both be given, with one shape")
        return _per_sample(x, label, weight)

    def compute(
        self,
        ctx: Context,
        x: Array,
        weight: Array,
        label: Array,
        nodes: Array,
        turns: Array,
        bias: Array,
    ) -> Array:
        xp = ctx.xp
        if nodes is None:
            powers = ctx.machine.constant(2 ** np.arange((self.num_classes - 1).bit_length()))
            ancestors = (label + self.num_classes) // powers
            nodes, turns = ancestors // 2 - 1, ancestors % 2
            used = nodes >= 0
        else:
            used = xp.cumsum((nodes < 0).astype("int32"), 1) == 0
        scores = _Scores(x, weight, bias, nodes * used)
        logits, right = xp.clip(scores.values, -40, 40) * used, (turns != 0).astype(x.dtype)
        ctx.saved = scores, (sigmoid(ctx, logits) - right) * used
        return (softplus(ctx, logits) - logits * right).sum(1, keepdims=True)

    def grad(self, ctx: Context, dy: Array, *_: Array) -> Any:
        scores, slopes = ctx.saved
        dx, dweight, dbias = scores.gradients(ctx.xp, dy * slopes)
        return dx, dweight, None, None, None, dbias

    def index_range(
        self, x: Spec, weight: Spec, label: Spec, nodes: Spec | None, *_: Spec
    ) -> IndexRange | None:
        return None if nodes else IndexRange(2, self.num_classes)


class BPRLoss(Op, type="bpr_loss", inputs="X Label", outputs="Y"):
    """Bayesian personalised ranking: the mean loss of ranking the label above each other class."""

    def infer(self, x: Spec, label: Spec) -> Spec:
        require_floats(x)
        require_integers(label, "labels")
        if len(x.shape) < 2 or not agree(label.shape, (*x.shape[:-1], 1)):
            raise ValueError(
                "needs an input of shape [N, ..., classes] and labels of shape [N, ..., 1], not "
                f"{list(x.shape)} and {list(label.shape)}"
            )
        return x.like((*x.shape[:-1], 1))

    def compute(self, ctx: Context, x: Array, label: Array) -> Array:
        others = label != ctx.xp.arange(x.shape[-1])
        ctx.saved = others, (leads := x - ctx.xp.take_along_axis(x, label, -1))
        return (softplus(ctx, leads) * others).sum(-1, keepdims=True) / (x.shape[-1] - 1)

    def grad(self, ctx: Context, dy: Array, y: Array, x: Array, label: Array) -> Array:
        others, leads = ctx.saved
        dx = sigmoid(ctx, leads) * others * (dy / (x.shape[-1] - 1))
        return ctx.xp.where(others, dx, -dx.sum(-1, keepdims=True))

    def index_range(self, x: Spec, label: Spec) -> IndexRange:
        return IndexRange(1, x.shape[-1])
