"""LSTMs and GRUs that are one op each."""

from feedline.program.dtypes import DTypeLike
from feedline.program.exports import export
from feedline.program.graph import Variable
from feedline.program.initializers import Initializer
from feedline.program.layers.dense import fc
from feedline.program.layers.layer import Layer, detached
from feedline.program.layers.shapes import concat
from feedline.program.ops.recurrent.gates import require_activations
from feedline.program.ops.recurrent.gru import GRU, GRUUnit
from feedline.program.ops.recurrent.lstm import LSTM, LSTMUnit, ProjectedLSTM
from feedline.program.ops.recurrent.stacked import StackedLSTM
from feedline.program.param_attr import AttrLike


def _lstm_bias(layer: Layer, op: LSTM, attr: AttrLike, size: int, dtype: DTypeLike) -> Variable:
    if attr is False:
        raise ValueError("An LSTM always has a bias, so bias_attr cannot be False.")
    return layer.parameter(attr, [1, (7 if op.use_peepholes else 4) * size], dtype, is_bias=True)


def _gru_parameters(
    layer: Layer, attr: AttrLike, bias_attr: AttrLike, size: int, dtype: DTypeLike
) -> tuple[Variable, Variable | None]:
    weight = layer.parameter(attr, [size, 3 * size], dtype)
    if bias_attr is False:
        return weight, None
    return weight, layer.parameter(bias_attr, [1, 3 * size], dtype, is_bias=True)


@export("layers.rnn")
def dynamic_lstm(
    input: Variable,
    size: int,
    h_0: Variable | None = None,
    c_0: Variable | None = None,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
    dtype: DTypeLike = "float32",
    name: str | None = None,
) -> tuple[Variable, Variable]:
    """Every step's hidden state and cell. `size` is the input's width, four times theirs."""
    layer, size = Layer("lstm", name), size // 4
    op = LSTM(
        use_peepholes=bool(use_peepholes),
        is_reverse=bool(is_reverse),
        gate_activation=gate_activation,
        cell_activation=cell_activation,
        candidate_activation=candidate_activation,
    )
    weight = layer.parameter(param_attr, [size, 4 * size], dtype)
    hidden, cell = layer.apply(
        op, input, h_0, c_0, weight, _lstm_bias(layer, op, bias_attr, size, dtype)
    )
    return hidden, cell


@export("layers.rnn")
def dynamic_lstmp(
    input: Variable,
    size: int,
    proj_size: int,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
    proj_activation: str = "tanh",
    dtype: DTypeLike = "float32",
    name: str | None = None,
    h_0: Variable | None = None,
    c_0: Variable | None = None,
    cell_clip: float | None = None,
    proj_clip: float | None = None,
) -> tuple[Variable, Variable]:
    """As `dynamic_lstm`, with the hidden state projected to `proj_size`."""
    layer, size = Layer("lstmp", name), size // 4
    op = ProjectedLSTM(
        use_peepholes=bool(use_peepholes),
        is_reverse=bool(is_reverse),
        gate_activation=gate_activation,
        cell_activation=cell_activation,
        candidate_activation=candidate_activation,
        proj_activation=proj_activation,
        cell_clip=float(cell_clip or 0),
        proj_clip=float(proj_clip or 0),
    )
    weights = [
        layer.parameter(param_attr, shape, dtype)
        for shape in ([proj_size, 4 * size], [size, proj_size])
    ]
    hidden, cell = layer.apply(
        op, input, h_0, c_0, *weights, _lstm_bias(layer, op, bias_attr, size, dtype)
    )
    return hidden, cell


@export("layers.rnn")
def dynamic_gru(
    input: Variable,
    size: int,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    candidate_activation: str = "tanh",
    h_0: Variable | None = None,
    origin_mode: bool = False,
) -> Variable:
    """Every step's hidden state, of width `size`. The input is three times as wide."""
    layer = Layer("gru")
    op = GRU(
        is_reverse=bool(is_reverse),
        gate_activation=gate_activation,
        activation=candidate_activation,
        origin_mode=bool(origin_mode),
    )
    return layer.result(
        op, input, h_0, *_gru_parameters(layer, param_attr, bias_attr, size, input.dtype)
    )


@export("layers.rnn")
def gru_unit(
    input: Variable,
    hidden: Variable,
    size: int,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    activation: str = "tanh",
    gate_activation: str = "sigmoid",
    origin_mode: bool = False,
) -> tuple[Variable, ...]:
    """The new state, the old one after its reset, and the gates. `size` is the input's width.

    Paddle 1.8 uses tanh and sigmoid whatever is asked for, so its checkpoints need those here too.
    """
    require_activations(activation, gate_activation)
    layer, op = Layer("gru_unit"), GRUUnit(origin_mode=bool(origin_mode))
    parameters = _gru_parameters(layer, param_attr, bias_attr, size // 3, input.dtype)
    names = [layer.temporary_name() for _ in range(3)][::-1]  # as Paddle numbers them
    new, *others = layer.apply(op, input, hidden, *parameters, names=names)
    return new, *map(detached, others)


@export("layers.rnn")
def lstm_unit(
    x_t: Variable,
    hidden_t_prev: Variable,
    cell_t_prev: Variable,
    forget_bias: float = 0.0,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    name: str | None = None,
) -> tuple[Variable, Variable]:
    """The next hidden state and cell."""
    layer, joined = Layer("lstm_unit", name), concat([x_t, hidden_t_prev], 1)
    gates = fc(joined, 4 * cell_t_prev.shape[-1], param_attr=param_attr, bias_attr=bias_attr)
    cell, hidden = layer.apply(LSTMUnit(forget_bias=float(forget_bias)), gates, cell_t_prev)
    return hidden, cell


@export("layers.rnn")
def lstm(
    input: Variable,
    init_h: Variable,
    init_c: Variable,
    max_len: int,
    hidden_size: int,
    num_layers: int,
    dropout_prob: float = 0.0,
    is_bidirec: bool = False,
    is_test: bool = False,
    name: str | None = None,
    default_initializer: Initializer | None = None,
    seed: int = -1,
) -> tuple[Variable, ...]:
    """The last layer's outputs for [steps, N, width], and each layer's final state and cell."""
    layer = Layer("cudnn_lstm", name)
    op = StackedLSTM(
        max_len=max_len,
        dropout_prob=float(dropout_prob or 0),
        is_bidirec=bool(is_bidirec),
        input_size=input.shape[-1],
        hidden_size=hidden_size,
        num_layers=num_layers,
        is_test=bool(is_test),
        seed=seed,
    )
    weight = layer.parameter(None, [op.weight_size], input.dtype, default_initializer)
    return tuple(layer.apply(op, input, init_h, init_c, weight))
