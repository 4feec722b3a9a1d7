"""Recurrent layers, cells and decoders."""

from feedline import fluid

L = fluid.layers


def projected(x, **options):
    return L.dynamic_lstmp(x.sequences(8), 8, 3, h_0=x(5, 3), c_0=x(5, 2), dtype=x.dtype, **options)


EXAMPLES = {
    "dynamic_lstm": lambda x: L.dynamic_lstm(x.sequences(8), 8, x(5, 2), x(5, 2), dtype=x.dtype),
    "dynamic_lstm_reversed": lambda x: L.dynamic_lstm(
        x.sequences(8),
        8,
        use_peepholes=False,
        is_reverse=True,
        cell_activation="identity",
        dtype=x.dtype,
    )[0],
    "dynamic_lstmp": lambda x: projected(x, cell_clip=0.8, proj_clip=0.4),
    "dynamic_gru": lambda x: L.dynamic_gru(x.sequences(6), 2, h_0=x(5, 2)),
    "dynamic_gru_reversed": lambda x: L.dynamic_gru(
        x.sequences(6),
        2,
        bias_attr=False,
        is_reverse=True,
        candidate_activation="relu",
        origin_mode=True,
    ),
    "gru_unit": lambda x: L.gru_unit(x(3, 6), x(3, 2), 6),
    "lstm_unit": lambda x: L.lstm_unit(x(3, 4), x(3, 2), x(3, 2), 0.5),
    "lstm": lambda x: L.lstm(x(4, 3, 5), x(4, 3, 2), x(4, 3, 2), 4, 2, 2, is_bidirec=True),
}
