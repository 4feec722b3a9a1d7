"""Cells, which take one step of a recurrent network, and the layer that runs one over time."""

from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from feedline.program.dtypes import DTypeLike
from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.control.rnns import StaticRNN
from feedline.program.layers.indexing import reverse
from feedline.program.layers.layer import detached, listed
from feedline.program.layers.math import elementwise_mul
from feedline.program.layers.recurrent.units import Activation, BasicGRUUnit, BasicLSTMUnit
from feedline.program.layers.sequence.lod import sequence_mask
from feedline.program.layers.shapes import shape, transpose
from feedline.program.layers.structures import (
    assert_same_structure,
    flatten,
    map_structure,
    pack_sequence_as,
)
from feedline.program.layers.tensor import fill_constant_batch_size_like
from feedline.program.param_attr import AttrLike

Nest = Any  # a Variable, or lists, tuples and dicts of them


@export("layers.rnn")
class RNNCell:
    """A subclass gives `call`, and `state_shape` unless its initial states are always passed."""

    def call(self, inputs: Nest, states: Nest, **kwargs: Any) -> tuple[Nest, Nest]:
        """The outputs and the new states."""
        raise NotImplementedError(f"{type(self).__name__} must define call(inputs, states).")

    def __call__(self, inputs: Nest, states: Nest, **kwargs: Any) -> tuple[Nest, Nest]:
        return self.call(inputs, states, **kwargs)

    @property
    def state_shape(self) -> Any:
        """The shapes of the states, nested as those are. The batch's size may be left out."""
        raise NotImplementedError(f"{type(self).__name__} must define the property state_shape.")

    @property
    def state_dtype(self) -> Any:
        """One dtype for all states, or one for each."""
        return "float32"

    def get_initial_states(
        self,
        batch_ref: Nest,
        shape: Any = None,
        dtype: Any = "float32",
        init_value: float = 0,
        batch_dim_idx: int = 0,
    ) -> Nest:
        """States filled with one value, for as many samples as `batch_ref` has."""
        shapes = _as_leaves(self.state_shape if shape is None else shape)
        dtypes, leaves = flatten(self.state_dtype if dtype is None else dtype), flatten(shapes)
        fill = partial(
            fill_constant_batch_size_like, flatten(batch_ref)[0], input_dim_idx=batch_dim_idx
        )
        pairs = zip(leaves, dtypes * len(leaves) if len(dtypes) == 1 else dtypes, strict=True)
        return pack_sequence_as(shapes, [fill(s.tolist(), kind, init_value) for s, kind in pairs])


def _as_leaves(shapes: Any) -> Any:
    """Nested shapes with the batch's axis, as arrays, which `flatten` does not look into."""
    if isinstance(shapes, dict):
        return {key: _as_leaves(value) for key, value in shapes.items()}
    if isinstance(shapes, Integral) or all(isinstance(size, Integral) for size in shapes):
        sizes = listed(shapes)
        return np.array(sizes if sizes[:1] == [-1] else [-1, *sizes])
    children = map(_as_leaves, shapes)
    return type(shapes)(*children) if hasattr(shapes, "_fields") else type(shapes)(children)


@export("layers.rnn")
class GRUCell(RNNCell):
    def __init__(
        self,
        hidden_size: int,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        gate_activation: Activation | None = None,
        activation: Activation | None = None,
        dtype: DTypeLike = "float32",
        name: str = "GRUCell",
    ) -> None:
        self.hidden_size = hidden_size
        self.gru_unit = BasicGRUUnit(
            name, hidden_size, param_attr, bias_attr, gate_activation, activation, dtype
        )

    def call(self, inputs: Variable, states: Variable, **_: Any) -> tuple[Variable, Variable]:
        hidden = self.gru_unit(inputs, states)
        return hidden, hidden

    @property
    def state_shape(self) -> Any:
        return [self.hidden_size]


@export("layers.rnn")
class LSTMCell(RNNCell):
    """Its states are [hidden, cell]."""

    def __init__(
        self,
        hidden_size: int,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        gate_activation: Activation | None = None,
        activation: Activation | None = None,
        forget_bias: float = 1.0,
        dtype: DTypeLike = "float32",
        name: str = "LSTMCell",
    ) -> None:
        self.hidden_size = hidden_size
        self.lstm_unit = BasicLSTMUnit(
            name,
            hidden_size,
            param_attr,
            bias_attr,
            gate_activation,
            activation,
            forget_bias,
            dtype,
        )

    def call(self, inputs: Variable, states: Nest, **_: Any) -> tuple[Variable, list[Variable]]:
        hidden, cell = self.lstm_unit(inputs, *states)
        return hidden, [hidden, cell]

    @property
    def state_shape(self) -> Any:
        return [[self.hidden_size], [self.hidden_size]]


def swap_batch_and_time(x: Variable) -> Variable:
    return transpose(x, [1, 0, *range(2, len(x.shape))])


def choose(mask: Variable, yes: Variable, no: Variable) -> Variable:
    """By a mask of ones and zeros over the leading axes, with ops that Paddle has too."""
    if yes.numpy_dtype.kind == "b":
        return choose(mask, yes.astype("float32"), no.astype("float32")).astype("bool")
    mask = mask if mask.dtype == yes.dtype else detached(mask.astype(yes.dtype))
    return elementwise_mul(yes, mask, axis=0) - elementwise_mul(no, mask - 1, axis=0)


def step_mask(x: Variable, lengths: Variable) -> Variable:
    """For a batch of [steps, N, ...]: [steps, N], with 1 where a sequence is still running."""
    return detached(swap_batch_and_time(sequence_mask(lengths, shape(x)[0], "float32")))


@export("layers.rnn")
def rnn(
    cell: RNNCell,
    inputs: Nest,
    initial_states: Nest = None,
    sequence_length: Variable | None = None,
    time_major: bool = False,
    is_reverse: bool = False,
    **kwargs: Any,
) -> tuple[Nest, Nest]:
    """All steps' outputs and the final states. States stand still past a sequence's length."""
    if initial_states is None:
        initial_states = cell.get_initial_states(batch_ref=inputs, batch_dim_idx=int(time_major))
    for initial in flatten(initial_states):  # as in Paddle
        initial.stop_gradient = False
    if not time_major:
        inputs = map_structure(swap_batch_and_time, inputs)
    masks = [] if sequence_length is None else [step_mask(flatten(inputs)[0], sequence_length)]
    if is_reverse:
        inputs, masks = map_structure(partial(reverse, axis=0), (inputs, masks))
    loop = StaticRNN()
    with loop.step():
        step, masks = map_structure(loop.step_input, (inputs, masks))
        states = map_structure(loop.memory, initial_states)
        outputs, new = cell.call(step, pack_sequence_as(states, flatten(states)), **kwargs)
        assert_same_structure(states, new, check_types=False)
        for mask in masks:
            new = map_structure(partial(choose, detached(mask)), new, states)
        map_structure(loop.update_memory, states, new)
        loop.output(*flatten((outputs, new)))
    outputs, states = pack_sequence_as((outputs, new), listed(loop()))
    if is_reverse:
        outputs = map_structure(partial(reverse, axis=0), outputs)
    if not time_major:
        outputs = map_structure(swap_batch_and_time, outputs)
    return outputs, map_structure(lambda steps: steps[-1], states)
