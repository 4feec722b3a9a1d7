"""Metrics that are accumulated on the host, from fetched values."""

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from feedline.program.exports import export
from feedline.program.ops.metrics import area_under_curve


@export("metrics")
class MetricBase:
    """A metric's state is its attributes whose names have no leading underscore."""

    def __init__(self, name: str | None = None) -> None:
        self._name = type(self).__name__ if name is None else str(name)

    def __str__(self) -> str:
        return self._name

    def _states(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def reset(self) -> None:
        for name, value in self._states().items():
            if isinstance(value, int | float):
                setattr(self, name, type(value)())
            else:
                is_array = isinstance(value, np.ndarray | np.generic)
                setattr(self, name, np.zeros_like(value) if is_array else None)

    def get_config(self) -> dict[str, Any]:
        return {"name": self._name, "states": copy.deepcopy(self._states())}

    def update(self, *batch: Any, **named: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define update().")

    def eval(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define eval().")


@export("metrics")
class CompositeMetric(MetricBase):
    """Several metrics of the same predictions and labels."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self._metrics: list[MetricBase] = []

    def add_metric(self, metric: MetricBase) -> None:
        if not isinstance(metric, MetricBase):
            raise ValueError(f"add_metric takes a metric from fluid.metrics, not {metric!r}.")
        self._metrics.append(metric)

    def update(self, preds: ArrayLike, labels: ArrayLike) -> None:
        for metric in self._metrics:
            metric.update(preds, labels)

    def eval(self) -> list[Any]:
        return [metric.eval() for metric in self._metrics]


@export("metrics")
class Accuracy(MetricBase):
    """The weighted mean of batches' accuracies."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self.value: Any = 0.0
        self.weight: Any = 0.0

    def update(self, value: Any, weight: Any) -> None:
        if np.size(weight) != 1 or weight < 0:
            raise ValueError(f"weight must be one number that is not negative, not {weight!r}.")
        self.value = self.value + value * weight
        self.weight = self.weight + weight

    def eval(self) -> Any:
        if self.weight == 0:
            raise ValueError("Accuracy has no data yet. Call update(value, weight) before eval().")
        return self.value / self.weight


def _paired(preds: ArrayLike, labels: ArrayLike) -> tuple[Any, Any]:
    preds, labels = np.ravel(preds), np.ravel(labels)
    if preds.size != labels.size:
        raise ValueError(f"Got {preds.size} predictions for {labels.size} labels.")
    return preds, labels


@export("metrics")
class Precision(MetricBase):
    """Of the scores that round to 1, the share whose label is 1."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self.tp = self.fp = 0

    def update(self, preds: ArrayLike, labels: ArrayLike) -> None:
        scores, truth = _paired(preds, labels)
        right = truth[np.rint(scores) == 1] == 1
        self.tp += int(right.sum())
        self.fp += int((~right).sum())

    def eval(self) -> float:
        return self.tp / max(self.tp + self.fp, 1)


@export("metrics")
class Recall(MetricBase):
    """Of the labels that are 1, the share whose score rounds to 1."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self.tp = self.fn = 0

    def update(self, preds: ArrayLike, labels: ArrayLike) -> None:
        scores, truth = _paired(preds, labels)
        found = np.rint(scores[truth == 1]) == 1
        self.tp += int(found.sum())
        self.fn += int((~found).sum())

    def eval(self) -> float:
        return self.tp / max(self.tp + self.fn, 1)


@export("metrics")
class Auc(MetricBase):
    """The area under the ROC curve. Column 1 of `preds` is the probability of a true label."""

    def __init__(self, name: str | None = None, curve: str = "ROC", num_thresholds: int = 4095):
        if curve != "ROC":
            raise NotImplementedError(f"Auc(curve={curve!r}) is not supported. Use 'ROC'.")
        super().__init__(name)
        self._num_thresholds = num_thresholds
        self.stat_pos, self.stat_neg = np.zeros((2, num_thresholds + 1), np.int64)

    def update(self, preds: ArrayLike, labels: ArrayLike) -> None:
        preds = np.asarray(preds, np.float64)
        if preds.ndim != 2 or preds.shape[1] < 2 or not ((preds >= 0) & (preds <= 1)).all():
            raise ValueError("Auc takes probabilities from 0 to 1, in an array of shape [N, 2].")
        bins, truth = _paired((preds[:, 1] * self._num_thresholds).astype(np.int64), labels)
        self.stat_pos += np.bincount(bins[truth != 0], minlength=self.stat_pos.size)
        self.stat_neg += np.bincount(bins[truth == 0], minlength=self.stat_neg.size)

    def eval(self) -> float:
        return float(area_under_curve(np, self.stat_pos, self.stat_neg)[0])


def chunk_scores(inferred: Any, labelled: Any, correct: Any) -> tuple[Any, Any, Any]:
    precision, recall = (correct / total if total else 0 for total in (inferred, labelled))
    return precision, recall, 2 * correct / (inferred + labelled) if correct else 0


@export("metrics")
class ChunkEvaluator(MetricBase):
    """Precision, recall and F1, from the counts that `chunk_eval` gives."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self.num_infer_chunks = self.num_label_chunks = self.num_correct_chunks = 0

    def update(self, num_infer_chunks: Any, num_label_chunks: Any, num_correct_chunks: Any) -> None:
        counts = num_infer_chunks, num_label_chunks, num_correct_chunks
        if any(np.size(count) != 1 for count in counts):
            raise ValueError(f"update takes three numbers, not {counts}. Sum those of all places.")
        self.num_infer_chunks = self.num_infer_chunks + num_infer_chunks
        self.num_label_chunks = self.num_label_chunks + num_label_chunks
        self.num_correct_chunks = self.num_correct_chunks + num_correct_chunks

    def eval(self) -> tuple[Any, Any, Any]:
        return chunk_scores(self.num_infer_chunks, self.num_label_chunks, self.num_correct_chunks)


@export("metrics")
class EditDistance(MetricBase):
    """The mean of what `edit_distance` gives, and the share of sequences with any error."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name)
        self.total_distance: Any = 0.0
        self.seq_num = self.instance_error = 0

    def update(self, distances: ArrayLike, seq_num: Any) -> None:
        if np.size(seq_num) != 1:
            raise ValueError(f"seq_num must be one number, not {seq_num!r}.")
        self.total_distance = self.total_distance + np.sum(distances)
        self.seq_num = self.seq_num + seq_num
        self.instance_error = self.instance_error + seq_num - np.sum(np.equal(distances, 0))

    def eval(self) -> tuple[Any, Any]:
        if self.seq_num == 0:
            raise ValueError("EditDistance has no data yet. Call update() before eval().")
        return self.total_distance / self.seq_num, self.instance_error / self.seq_num
