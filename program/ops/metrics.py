"""Measures of a classifier."""

from typing import Any

import numpy as np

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
from feedline.program.ops.bounds import check_indices
from feedline.program.ops.sparse import sum_rows


def _check_labels(predictions: Spec, label: Spec) -> None:
    require_integers(label, "labels")
    rows = predictions.shape[0]
    if len(predictions.shape) != 2 or not agree(label.shape, (rows, 1)[: len(label.shape)]):
        raise ValueError(
            f"needs predictions of shape [N, classes] and labels of shape [N, 1], not "
            f"{list(predictions.shape)} and {list(label.shape)}"
        )


class Accuracy(Op, type="accuracy", inputs="Out Indices Label", outputs="Accuracy Correct Total"):
    """The share of samples whose label is among the indices that top_k found."""

    def infer(self, values: Spec, indices: Spec, label: Spec) -> tuple[Spec, Spec, Spec]:
        _check_labels(indices, label)
        count = Spec((1,), np.dtype("int32"))
        return Spec((1,), np.dtype("float32")), count, count

    def compute(self, ctx: Context, values: Array, indices: Array, label: Array) -> Array:
        total = indices.shape[0]
        correct = (indices == label.reshape(total, 1)).sum(keepdims=True).reshape(1)
        return (
            correct.astype("float32") / max(total, 1),
            correct.astype("int32"),
            ctx.xp.full(1, total, "int32"),
        )


def area_under_curve(xp: Any, positive: Array, negative: Array) -> Array:
    """The area under the ROC curve, from the counts of each class by rising score."""
    positive, negative = positive.astype("float64"), negative.astype("float64")
    pairs = positive.sum(keepdims=True) * negative.sum(keepdims=True)
    outscored = xp.cumsum(negative) - negative * 0.5
    return (positive * outscored).sum(keepdims=True) / xp.maximum(pairs, 1)


class Auc(
    Op, type="auc", inputs="Predict Label StatPos StatNeg", outputs="AUC StatPosOut StatNegOut"
):
    """Adds a batch to two histograms of scores: of all steps, or of the last `slide_steps`.

    A sliding state is laid out as Paddle saves it: a ring of histograms, their sum, a step count.
    """

    curve: str = "ROC"
    num_thresholds: int = 4095
    slide_steps: int = 1

    def infer(self, predict: Spec, label: Spec, positive: Spec, negative: Spec) -> Any:
        require_floats(predict)
        _check_labels(predict, label)
        if predict.shape[1] > 2:
            raise ValueError(f"is for two classes, but the predictions have {predict.shape[1]}")
        return Spec((1,), np.dtype("float64")), positive, negative

    def compute(self, ctx: Context, predict: Array, label: Array, *state: Array) -> Any:
        xp, label = ctx.xp, label.reshape(-1)
        bins = xp.clip(
            (predict[:, -1] * self.num_thresholds).astype("int64"), 0, self.num_thresholds
        )
        totals = []
        for counts, members in zip(state, (label > 0, label == 0), strict=True):
            batch = xp.zeros(self.num_thresholds + 1, "int32")  # CuPy 13 has no int64 add.at
            xp.add.at(batch, bins, members.astype("int32"))
            totals.append(self._accumulate(ctx, counts, batch))
        return (area_under_curve(xp, *totals), *state)

    def _accumulate(self, ctx: Context, state: Array, batch: Array) -> Array:
        if not self.slide_steps:
            state += batch
            return state.reshape(-1)
        ring = state[: self.slide_steps * batch.size].reshape(self.slide_steps, batch.size)
        total, steps = state[ring.size : -1], state[-1:]
        slots = ctx.machine.constant(np.arange(self.slide_steps)[:, None])
        ring[...] = ctx.xp.where(slots == steps % self.slide_steps, batch, ring)
        total[...] = ring.sum(0)
        steps += 1
        return total


class MeanIou(
    Op, type="mean_iou", inputs="Predictions Labels", outputs="OutMeanIou OutWrong OutCorrect"
):
    """Intersection over union, averaged over the classes that occur, and its counts by class."""

    num_classes: int = 1

    def infer(self, predictions: Spec, labels: Spec) -> tuple[Spec, Spec, Spec]:
        require_integers(predictions, "predictions")
        require_integers(labels, "labels")
        counts = Spec((self.num_classes,), np.dtype("int32"))
        return Spec((1,), np.dtype("float32")), counts, counts

    def compute(self, ctx: Context, predictions: Array, labels: Array) -> Array:
        xp, predictions, labels = ctx.xp, predictions.reshape(-1), labels.reshape(-1)
        check_indices(ctx, predictions, self.num_classes, "a prediction")
        right = (predictions == labels).astype("int32")
        correct = sum_rows(xp, self.num_classes, labels, right)
        wrong = sum(
            sum_rows(xp, self.num_classes, each, 1 - right) for each in (predictions, labels)
        )
        union = wrong + correct
        mean = (correct / xp.maximum(union, 1)).sum(keepdims=True) / (union > 0).sum(keepdims=True)
        return mean.astype("float32"), wrong, correct

    def index_range(self, predictions: Spec, labels: Spec) -> IndexRange:
        return IndexRange(1, self.num_classes)
