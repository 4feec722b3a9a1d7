"""Several layers of cells over a padded batch, in one direction or both."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from feedline.program.dtypes import DTypeLike
from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.layers.dense import dropout
from feedline.program.layers.layer import detached
from feedline.program.layers.recurrent.cells import (
    GRUCell,
    LSTMCell,
    Nest,
    RNNCell,
    choose,
    rnn,
    step_mask,
    swap_batch_and_time,
)
from feedline.program.layers.recurrent.units import Activation, suffixed
from feedline.program.layers.shapes import concat, reshape, stack
from feedline.program.layers.structures import flatten, map_structure, pack_sequence_as
from feedline.program.param_attr import AttrLike


class _Layers(RNNCell):
    """Cells that feed one another. Its inputs are a step, and its mask if there is one."""

    def __init__(self, cells: Sequence[RNNCell], thin: Activation | None) -> None:
        self.cells, self.thin = cells, thin

    def call(self, inputs: Nest, states: Nest, **_: Any) -> tuple[Variable, Nest]:
        (x, *masks), news = inputs, []
        for cell, old in zip(self.cells, states, strict=True):
            new = cell(x, old)[1]
            for mask in masks:
                new = map_structure(partial(choose, detached(mask)), new, old)
            news.append(new)
            x = self.thin(flatten(new)[0]) if self.thin else flatten(new)[0]
        return x, news


def _run(
    directions: Sequence[_Layers],
    x: Variable,
    initial: Sequence[Variable | None],
    lengths: Variable | None,
    batch_first: bool,
) -> tuple[Variable, ...]:
    """The outputs, then each kind of final state as [layers * directions, N, size]."""
    x = swap_batch_and_time(x) if batch_first else x
    inputs, outputs, finals = [x] if lengths is None else [x, step_mask(x, lengths)], [], []
    for way, layers in enumerate(directions):
        states = []
        for depth, cell in enumerate(layers.cells):
            zeros = cell.get_initial_states(x, dtype=x.dtype, batch_dim_idx=1)
            shape = [len(layers.cells), len(directions), -1, flatten(zeros)[0].shape[-1]]
            given = [
                zero if state is None else reshape(state, shape)[depth, way]
                for zero, state in zip(flatten(zeros), initial, strict=True)
            ]
            states.append(pack_sequence_as(zeros, given))
        steps, final = rnn(layers, inputs, states, time_major=True, is_reverse=bool(way))
        outputs.append(steps)
        finals.append(final)
    joined = concat(outputs, 2) if len(outputs) > 1 else outputs[0]
    leaves = flatten(list(zip(*finals, strict=True)))
    stacks = [stack(leaves[kind :: len(initial)]) for kind in range(len(initial))]
    return swap_batch_and_time(joined) if batch_first else joined, *stacks


def _named(name: str, attr: AttrLike, bias_attr: AttrLike, way: int, depth: int) -> dict[str, Any]:
    """A cell's arguments that decide its parameters' names."""
    return {
        "name": f"{name}{'_reverse' * way}_layers_{depth}",
        "param_attr": suffixed(attr, f"_{'fb'[way]}w_w_{depth}"),
        "bias_attr": suffixed(bias_attr, f"_{'fb'[way]}w_b_{depth}"),
    }


@export("contrib.layers.rnn_impl")
def basic_gru(
    input: Variable,
    init_hidden: Variable | None,
    hidden_size: int,
    num_layers: int = 1,
    sequence_length: Variable | None = None,
    dropout_prob: float | None = 0.0,
    bidirectional: bool = False,
    batch_first: bool = True,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    gate_activation: Activation | None = None,
    activation: Activation | None = None,
    dtype: DTypeLike = "float32",
    name: str = "basic_gru",
) -> tuple[Variable, ...]:
    """The last layer's outputs, and the final states. The directions meet only at the end."""

    def cell(way: int, depth: int) -> RNNCell:
        named = _named(name, param_attr, bias_attr, way, depth)
        return GRUCell(
            hidden_size,
            gate_activation=gate_activation,
            activation=activation,
            dtype=dtype,
            **named,
        )

    thin = partial(dropout, dropout_prob=dropout_prob) if dropout_prob else None
    ways = [
        _Layers([cell(way, at) for at in range(num_layers)], thin)
        for way in range(1 + bidirectional)
    ]
    return _run(ways, input, [init_hidden], sequence_length, batch_first)


@export("contrib.layers.rnn_impl")
def basic_lstm(
    input: Variable,
    init_hidden: Variable | None,
    init_cell: Variable | None,
    hidden_size: int,
    num_layers: int = 1,
    sequence_length: Variable | None = None,
    dropout_prob: float | None = 0.0,
    bidirectional: bool = False,
    batch_first: bool = True,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    gate_activation: Activation | None = None,
    activation: Activation | None = None,
    forget_bias: float = 1.0,
    dtype: DTypeLike = "float32",
    name: str = "basic_lstm",
) -> tuple[Variable, ...]:
    """As `basic_gru`, with the final cells as a third result."""

    def cell(way: int, depth: int) -> RNNCell:
        named = _named(name, param_attr, bias_attr, way, depth)
        if way and named["bias_attr"].name is None:  # Paddle's slip, which its checkpoints rely on
            named["bias_attr"] = param_attr
        return LSTMCell(hidden_size, forget_bias=forget_bias, dtype=dtype, **named)

    thin = None
    if dropout_prob:
        thin = partial(
            dropout, dropout_prob=dropout_prob, dropout_implementation="upscale_in_train"
        )
    ways = [
        _Layers([cell(way, at) for at in range(num_layers)], thin)
        for way in range(1 + bidirectional)
    ]
    return _run(ways, input, [init_hidden, init_cell], sequence_length, batch_first)
