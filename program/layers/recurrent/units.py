"""The steps of `LSTMCell` and `GRUCell`, made of plain layers. The first call adds parameters."""

import copy
from collections.abc import Callable
from typing import Any

from feedline.program import unique_name
from feedline.program.dtypes import DTypeLike
from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.activations import sigmoid, tanh
from feedline.program.layers.indexing import split
from feedline.program.layers.layer import Layer
from feedline.program.layers.math import elementwise_add, matmul
from feedline.program.layers.shapes import concat
from feedline.program.param_attr import AttrLike, ParamAttr, to_param_attr

Activation = Callable[[Variable], Variable]


def suffixed(attr: AttrLike, suffix: str) -> ParamAttr:
    """The attribute for one of several parameters, whose names must differ."""
    if attr is False:
        raise ValueError("A recurrent cell always has weights and biases, so neither can be False.")
    own = copy.copy(to_param_attr(attr))
    own.name = own.name and own.name + suffix
    return own


class _Unit:
    def __init__(
        self,
        name_scope: str,
        hidden_size: int,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        gate_activation: Activation | None = None,
        activation: Activation | None = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        self._name = unique_name.generate(f"{name_scope}/{type(self).__name__}")
        self._size, self._dtype, self._attrs = hidden_size, dtype, (param_attr, bias_attr)
        self._gate, self._activation = gate_activation or sigmoid, activation or tanh
        self._maps: dict[str, tuple[Variable, Variable]] = {}

    def __call__(self, *inputs: Variable, **named: Variable) -> Any:
        return self.forward(*inputs, **named)

    def forward(self, *inputs: Any, **named: Any) -> Any:
        raise NotImplementedError

    def full_name(self) -> str:
        return self._name

    def parameters(self) -> list[Variable]:
        return [pair[at] for at in (0, 1) for pair in self._maps.values()]

    def _affine(self, suffix: str, blocks: int, x: Variable, hidden: Variable) -> Variable:
        if suffix not in self._maps:
            if x.shape[-1] < 1:
                raise ValueError(f"A recurrent cell needs to know the width of its input, {x!r}.")
            layer, width = Layer("", self._name), blocks * self._size
            attr, bias_attr = (suffixed(attr, suffix) for attr in self._attrs)
            weight = layer.parameter(attr, [x.shape[-1] + self._size, width], self._dtype)
            self._maps[suffix] = (
                weight,
                layer.parameter(bias_attr, [width], self._dtype, is_bias=True),
            )
        weight, bias = self._maps[suffix]
        return elementwise_add(matmul(concat([x, hidden], 1), weight), bias)


@export("contrib.layers.rnn_impl")
class BasicGRUUnit(_Unit):
    def forward(self, input: Variable, pre_hidden: Variable) -> Variable:
        reset, update = split(self._gate(self._affine("_gate", 2, input, pre_hidden)), 2, 1)
        candidate = self._activation(self._affine("_candidate", 1, input, reset * pre_hidden))
        return update * pre_hidden + (1 - update) * candidate


@export("contrib.layers.rnn_impl")
class BasicLSTMUnit(_Unit):
    """Paddle uses sigmoid and tanh whatever is asked for, and its checkpoints need those."""

    def __init__(
        self,
        name_scope: str,
        hidden_size: int,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        gate_activation: Activation | None = None,
        activation: Activation | None = None,
        forget_bias: float = 1.0,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(name_scope, hidden_size, param_attr, bias_attr, dtype=dtype)
        self._forget_bias = forget_bias

    def forward(
        self, input: Variable, pre_hidden: Variable, pre_cell: Variable
    ) -> tuple[Variable, Variable]:
        admit, new, keep, show = split(self._affine("", 4, input, pre_hidden), 4, 1)
        cell = pre_cell * sigmoid(keep + self._forget_bias) + sigmoid(admit) * tanh(new)
        return tanh(cell) * sigmoid(show), cell
