"""Loss layers. Each gives a loss per sample or per element: reduce it with `mean`."""

from feedline.program.dtypes import DTypeLike
from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.labels import as_indices
from feedline.program.layers.layer import Layer, apply, detached
from feedline.program.layers.math import reduce_mean
from feedline.program.ops import activations, elementwise, losses
from feedline.program.ops.losses import IGNORE


@export("layers.loss")
def cross_entropy(
    input: Variable, label: Variable, soft_label: bool = False, ignore_index: int = IGNORE
) -> Variable:
    """`input` holds probabilities; `label` class numbers or, if soft, a distribution."""
    if soft_label:
        return apply(losses.CrossEntropy(soft_label=True, ignore_index=ignore_index), input, label)
    return apply(losses.HardCrossEntropy(ignore_index=ignore_index), input, as_indices(label))


@export("layers.loss")
def softmax_with_cross_entropy(
    logits: Variable,
    label: Variable,
    soft_label: bool = False,
    ignore_index: int = IGNORE,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Variable | tuple[Variable, Variable]:
    op = losses.SoftmaxWithCrossEntropy(
        soft_label=bool(soft_label), ignore_index=ignore_index, axis=axis
    )
    layer = Layer(op.type)
    softmax_name, loss_name = layer.temporary_name(), layer.temporary_name()
    label = label if soft_label else as_indices(label)
    loss: Variable
    loss, softmax = layer.apply(op, logits, label, names=[loss_name, softmax_name])
    return (loss, softmax) if return_softmax else loss


@export("layers.loss")
def sigmoid_cross_entropy_with_logits(
    x: Variable,
    label: Variable,
    ignore_index: int = IGNORE,
    name: str | None = None,
    normalize: bool = False,
) -> Variable:
    op = losses.SigmoidCrossEntropy(ignore_index=ignore_index, normalize=bool(normalize))
    return apply(op, x, label, name=name)


@export("layers.loss")
def square_error_cost(input: Variable, label: Variable) -> Variable:
    layer = Layer("square_error_cost")
    return layer.result(activations.Square(), layer.result(elementwise.Subtract(), input, label))


@export("layers.loss")
def mse_loss(input: Variable, label: Variable) -> Variable:
    """The mean of `square_error_cost`."""
    return reduce_mean(square_error_cost(input, label))


@export("layers.nn")
def log_loss(
    input: Variable, label: Variable, epsilon: float = 1e-4, name: str | None = None
) -> Variable:
    return apply(losses.LogLoss(epsilon=float(epsilon)), input, label, name=name)


@export("layers.nn")
def label_smooth(
    label: Variable,
    prior_dist: Variable | None = None,
    epsilon: float = 0.1,
    dtype: DTypeLike = "float32",  # Paddle gives the label's dtype whatever this says
    name: str | None = None,
) -> Variable:
    if not 0 <= epsilon <= 1:
        raise ValueError(f"label_smooth needs an epsilon from 0 to 1, not {epsilon}.")
    return apply(losses.LabelSmooth(epsilon=float(epsilon)), detached(label), prior_dist, name=name)
