"""Losses and metrics."""

from feedline import fluid
from feedline.program.layers.layer import apply
from feedline.program.ops.losses import CrossEntropy

L = fluid.layers


def _label_smooth(x):
    label = x.positive(2, 4)
    smooth = L.label_smooth(label, x.distribution(1, 4), 0.2)
    label.stop_gradient = False
    return smooth


EXAMPLES = {
    "cross_entropy": lambda x: L.cross_entropy(x.positive(3, 4), x.given([[1], [-100], [3]])),
    "cross_entropy_ignores_a_class": lambda x: apply(
        CrossEntropy(ignore_index=2), x.positive(2, 2, 4), x.given([[1, 2], [0, 3]])
    ),
    "cross_entropy_soft": lambda x: L.cross_entropy(x.positive(3, 4), x.distribution(3, 4), True),
    "softmax_loss": lambda x: L.softmax_with_cross_entropy(
        x(3, 4), x.given([[1], [255], [3]]), ignore_index=255, return_softmax=True
    )[0],
    "softmax_loss_axis": lambda x: L.softmax_with_cross_entropy(
        x(2, 3, 2), x.given([[[1, 0]], [[2, 2]]]), axis=1
    ),
    "softmax_loss_soft": lambda x: L.softmax_with_cross_entropy(
        x(3, 4), x.distribution(3, 4), True
    ),
    "sigmoid_loss": lambda x: L.sigmoid_cross_entropy_with_logits(
        x(4), x.given([1, -1, 0, 0.5], gradient=False), -1, normalize=True
    ),
    "log_loss": lambda x: L.log_loss(x.positive(2, 1), x.given([[1.0], [0]], gradient=False)),
    "label_smooth": _label_smooth,
    "accuracy": lambda x: [L.accuracy(x(4, 3), x.given([[0], [1], [2], [1]]), k) for k in (1, 2)],
    "auc": lambda x: L.auc(x.positive(4, 2), x.given([[0], [1], [1], [0]]), "ROC", 7, 1, 2)[:2],
}
