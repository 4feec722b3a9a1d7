"""Recurrent layers, cells and decoders."""

from feedline import fluid

L = fluid.layers


def projected(x, **options):
    return L.dynamic_lstmp(x.sequences(8), 8, 3, h_0=x(5, 3), c_0=x(5, 2), dtype=x.dtype, **options)


def embed(x):
    return lambda ids: fluid.embedding(ids, [5, 2], param_attr="words", dtype=x.dtype)


def taught(x):
    helper = L.TrainingHelper(x(3, 4, 2), x.given([4, 1, 3]))
    decoder = L.BasicDecoder(L.GRUCell(2, dtype=x.dtype), helper)
    outputs, state = L.dynamic_decode(decoder, x(3, 2), impute_finished=True)
    return *outputs, state


def searched(x):
    decoder = L.BeamSearchDecoder(L.GRUCell(5, dtype=x.dtype), 0, 1, 2, embed(x))
    ids, states = L.dynamic_decode(decoder, x(3, 5), max_step_num=3)
    return ids, states.log_probs


def searched_by_lod(x):
    lod, steps = [[1, 1], [1, 1]], [L.fill_constant([1], "int64", step) for step in (0, 1)]
    firsts = x.given([[0], [0]], lod), x.given([[0.0], [0.0]], lod, gradient=False)
    scores = x.given(x.rng.random((2, 4)), lod, gradient=False)
    chosen = L.beam_search(*firsts, None, scores, 2, 1)
    arrays = [
        L.array_write(b, steps[1], L.array_write(a, steps[0]))
        for a, b in zip(firsts, chosen, strict=True)
    ]
    return L.beam_search_decode(*arrays, 2, 1)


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
    "cell_over_time": lambda x: L.rnn(
        L.GRUCell(2, dtype=x.dtype), x(3, 4, 2), x(3, 2), x.given([4, 0, 2]), is_reverse=True
    ),
    "basic_lstm": lambda x: fluid.contrib.layers.basic_lstm(
        x(3, 4, 2), None, x(4, 3, 2), 2, 2, x.given([4, 0, 2]), bidirectional=True, dtype=x.dtype
    ),
    "basic_gru": lambda x: fluid.contrib.layers.basic_gru(x(3, 4, 2), None, 2, 2, dtype=x.dtype),
    "decode_with_a_teacher": taught,
    "decode_with_beams": searched,
    "beam_search": searched_by_lod,
    "gather_tree": lambda x: L.gather_tree(
        *(x.given(x.rng.integers(3, size=(4, 2, 3))) for _ in "ab")
    ),
}
