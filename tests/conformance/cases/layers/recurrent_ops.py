"""LSTMs and GRUs that are one op each, on batches with an empty sequence and a tie in length."""

import paddle.fluid as fluid
from observing import L, normal, report


def steps(width):
    return normal(8, width, lengths=[[2, 0, 4, 2]])


def whole(width):
    return normal(8, width, lengths=[[1, 4, 3]])


LAYERS = {
    "lstm": lambda: L.dynamic_lstm(steps(8), 8),
    "lstm_from_states": lambda: L.dynamic_lstm(whole(8), 8, normal(3, 2), normal(3, 2), is_reverse=True),
    "lstm_other_activations": lambda: L.dynamic_lstm(
        steps(8), 8, use_peepholes=False, candidate_activation="relu", cell_activation="sigmoid"
    ),
    "lstmp": lambda: L.dynamic_lstmp(steps(12), 12, 2, is_reverse=True),
    "lstmp_clipped": lambda: L.dynamic_lstmp(
        whole(12), 12, 2, h_0=normal(3, 2), c_0=normal(3, 3), proj_activation="identity", cell_clip=0.7, proj_clip=0.2
    ),
    "lstmp_asked_for_relu": lambda: L.dynamic_lstmp(steps(12), 12, 2, use_peepholes=False, proj_activation="relu"),
    "gru": lambda: L.dynamic_gru(steps(6), 2),
    "gru_from_a_state": lambda: L.dynamic_gru(
        whole(6), 2, h_0=normal(3, 2), is_reverse=True, candidate_activation="relu"
    ),
    "gru_origin_mode": lambda: L.dynamic_gru(steps(6), 2, origin_mode=True),
    "gru_unit": lambda: L.gru_unit(normal(3, 6), normal(3, 2), 6),
    "gru_unit_asked_for_relu": lambda: L.gru_unit(
        normal(3, 6), normal(3, 2), 6, bias_attr=False, activation="relu", origin_mode=True
    ),
    "lstm_unit": lambda: L.lstm_unit(normal(3, 4), normal(3, 2), normal(3, 2), 0.5),
}

report(fluid.Executor(fluid.CPUPlace()), LAYERS)
