"""Cells run by `rnn`, and contrib's stacks of them."""

import paddle.fluid as fluid
from observing import L, given, normal, report
from paddle.fluid.contrib.layers import BasicGRUUnit, BasicLSTMUnit, basic_gru, basic_lstm


class Summing(L.RNNCell):
    state_shape = property(lambda self: [[[2]], [[2], [1]]])

    def call(self, inputs, states, gain):
        hidden = L.fc([inputs[0], states[0][0]], 2, act="tanh") * gain
        totals = [states[1][0] + hidden, states[1][1] + inputs[1]]
        return [hidden + totals[0], totals[1]], [[hidden], totals]


def lengths():
    return given([4, 1, 3])


def flat(*results):
    return L.utils.flatten(list(results))


def named():
    return {"param_attr": fluid.ParamAttr("weight"), "bias_attr": fluid.ParamAttr("bias")}


def own_cell():
    cell, inputs = Summing(), [normal(3, 4, 3), normal(3, 4, 1)]
    initial = cell.get_initial_states(inputs[0], init_value=0.5)
    return flat(L.rnn(cell, inputs, initial, lengths(), gain=2.0))


def twice(unit):
    return unit(normal(3, 4), unit(normal(3, 4), normal(3, 2)))


def copied():
    nest = [normal(1, 2), [normal(1, 2)]]
    copy = L.utils.copy_mutable_vars(nest)
    copy[1].append(normal(1, 3))
    return flat(nest, [each for each in (copy, copy[1]) if L.utils.hold_mutable_vars(each)])


LAYERS = {
    "copied_states": copied,
    "gru_unit_twice": lambda: twice(BasicGRUUnit("unit", 2, activation=L.relu, **named())),
    "lstm_unit": lambda: BasicLSTMUnit("unit", 2, activation=L.relu, forget_bias=0.3)(normal(3, 4), normal(3, 2), normal(3, 2)),
    "gru_cell": lambda: flat(L.rnn(L.GRUCell(2), normal(3, 4, 3))),
    "gru_cell_by_time": lambda: flat(L.rnn(L.GRUCell(2), normal(4, 3, 3), normal(3, 2), lengths(), time_major=True)),
    "lstm_cell_reversed": lambda: flat(L.rnn(L.LSTMCell(2), normal(3, 4, 3), None, lengths(), is_reverse=True)),
    "own_cell": own_cell,
    "basic_gru": lambda: basic_gru(normal(3, 4, 3), None, 2, 2),
    "basic_gru_both_ways": lambda: basic_gru(normal(3, 4, 3), normal(4, 3, 2), 2, 2, lengths(), bidirectional=True, **named()),
    "basic_lstm": lambda: basic_lstm(normal(4, 3, 3), normal(2, 3, 2), normal(2, 3, 2), 2, 2, batch_first=False, forget_bias=0.0),
    "basic_lstm_both_ways": lambda: basic_lstm(
        normal(3, 4, 3), None, None, 2, 2, lengths(), bidirectional=True, param_attr=fluid.ParamAttr("weight")
    ),
}

report(fluid.Executor(fluid.CPUPlace()), LAYERS)
