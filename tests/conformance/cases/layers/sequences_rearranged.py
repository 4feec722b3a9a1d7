"""Layers that repeat, join and cut sequences, or slide a window along them."""

import paddle.fluid as fluid
from observing import L, given, normal, report, sequences


def gappy(*shape):
    return normal(5, *shape, lengths=[[0, 2, 0, 3]])


def nested():
    return normal(6, 1, lengths=[[2, 1], [3, 1, 2]])


def ids():
    return given([[2], [2], [0], [1], [2]], [[4, 1]])


def real_sizes():
    return given([[8.0, 5], [5, 9]], gradient=False)


LAYERS = {
    "expand_rows": lambda: L.sequence_expand(normal(4, 2), gappy(1)),
    "expand_sequences": lambda: L.sequence_expand(normal(6, 2, lengths=[[1, 2, 1, 2]]), gappy(1)),
    "expand_outer_level": lambda: L.sequence_expand(sequences(2), nested(), 0),
    "expand_inner_level": lambda: L.sequence_expand(normal(3, 2), nested()),
    "concat": lambda: L.sequence_concat([gappy(2), normal(4, 2, lengths=[[1, 0, 0, 3]]), gappy(2)]),
    "slice": lambda: L.sequence_slice(
        normal(6, 2, lengths=[[4, 2]]), given([[1], [1]]), given([[2], [1]])
    ),
    "reshape_narrower": lambda: L.sequence_reshape(gappy(4), 2),
    "reshape_wider": lambda: L.sequence_reshape(normal(6, 3, lengths=[[4, 2]]), 6),
    "scatter": lambda: L.sequence_scatter(normal(2, 3), ids(), normal(5, 1, lengths=[[4, 1]])),
    "enumerate": lambda: L.sequence_enumerate(ids(), 3, 9),
    "append_offsets": lambda: L.lod_append(sequences(2), [0, 1, 2, 3]),
    "row_conv": lambda: L.row_conv(sequences(2), 2, act="tanh"),
    "row_conv_padded": lambda: L.row_conv(normal(2, 3, 2), 1),
    "patches": lambda: L.im2sequence(normal(2, 2, 4, 5), [2, 3], [2, 1], [1, 0, 0, 1]),
    "patches_by_column": lambda: L.im2sequence(normal(2, 2, 3, 4), [3, 1]),
    "patches_of_sized_images": lambda: L.im2sequence(
        normal(2, 1, 4, 5, gradient=False), 2, 1, 0, real_sizes(), 2
    ).astype("float64"),
}

report(fluid.Executor(fluid.CPUPlace()), LAYERS)
