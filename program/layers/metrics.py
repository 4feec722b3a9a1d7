"""Metrics that are computed in the graph."""

from feedline.program import unique_name
from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.indexing import topk
from feedline.program.layers.labels import as_indices
from feedline.program.layers.layer import Layer, state
from feedline.program.ops import metrics


@export("layers.metric_op")
def accuracy(
    input: Variable,
    label: Variable,
    k: int = 1,
    correct: Variable | None = None,
    total: Variable | None = None,
) -> Variable:
    """The share of the batch whose label is among its `k` highest scores."""
    layer, label = Layer("accuracy"), as_indices(label)
    return layer.result(metrics.Accuracy(), *topk(input, k), label, out=(None, correct, total))


@export("layers.metric_op")
def auc(
    input: Variable,
    label: Variable,
    curve: str = "ROC",
    num_thresholds: int = 4095,
    topk: int = 1,  # unused, in Paddle too
    slide_steps: int = 1,
) -> tuple[Variable, Variable, list[Variable]]:
    """The AUC of all steps so far, that of the last `slide_steps`, and the state of both."""
    if curve != "ROC":
        raise NotImplementedError(f"auc(curve={curve!r}) is not supported. Use 'ROC'.")
    if num_thresholds < 1 or slide_steps < 0:
        raise ValueError("auc needs num_thresholds of 1 or more and slide_steps of 0 or more.")
    layer = Layer("auc")
    overall_name, recent_name = layer.temporary_name(), layer.temporary_name()
    bins = num_thresholds + 1

    def area(steps: int, name: str) -> list[Variable]:
        shape = [(steps + 1) * bins + 1] if steps else [1, bins]
        counts = [state(unique_name.generate("_generated_var"), shape, "int64", 0) for _ in "+-"]
        op = metrics.Auc(num_thresholds=num_thresholds, slide_steps=steps)
        return list(layer.apply(op, input, label, *counts, out=(None, *counts), names=[name]))

    recent, *recent_state = area(slide_steps, recent_name)
    overall, *overall_state = area(0, overall_name)
    return overall, recent, recent_state + overall_state


@export("layers.nn")
def mean_iou(input: Variable, label: Variable, num_classes: int) -> tuple[Variable, ...]:
    """The mean intersection over union, and each class's counts of wrong and of right elements."""
    return tuple(Layer("mean_iou").apply(metrics.MeanIou(num_classes=num_classes), input, label))
