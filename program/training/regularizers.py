"""Weight decay: a term that is added to a parameter's gradient."""

from feedline.program.graph import Parameter, Variable
from feedline.program.layers.layer import Layer
from feedline.program.ops.activations import Sign
from feedline.program.ops.math import Scale, Sum


class Regularizer:
    def __init__(self, regularization_coeff: float = 0.0) -> None:
        self._regularization_coeff = float(regularization_coeff)

    def decay(self, param: Parameter, grad: Variable) -> Variable:
        """Add the term. As in Paddle, fetching the gradient then gives the sum."""
        layer = Layer("weight_decay")
        term = layer.result(Scale(scale=self._regularization_coeff), self._slope(layer, param))
        return layer.result(Sum(), [grad, term], out=grad)

    def _slope(self, layer: Layer, param: Parameter) -> Variable:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._regularization_coeff})"


class L2Decay(Regularizer):
    """Adds coefficient * parameter."""

    def _slope(self, layer: Layer, param: Parameter) -> Variable:
        return param


class L1Decay(Regularizer):
    """Adds coefficient * sign(parameter)."""

    def _slope(self, layer: Layer, param: Parameter) -> Variable:
        return layer.result(Sign(), param)
