"""Beam search and the other decoders give Paddle's sentences from the same weights."""

import numpy as np
import paddle.fluid as fluid
from observing import L, given, normal, report, rng

WORDS, END = 6, 1


def wide():
    return fluid.ParamAttr(initializer=fluid.initializer.Normal(0, 1.5))


def embed(ids):
    return fluid.embedding(ids, [WORDS, 3], param_attr=fluid.ParamAttr("words", wide().initializer))


def score(hidden):
    return L.fc(hidden, WORDS, len(hidden.shape) - 1, wide())


def decode(decoder, inits, **options):
    results = L.dynamic_decode(decoder, inits, return_length=True, **options)
    return L.utils.flatten(list(results))


def searched(cell, inits, width, **options):
    return decode(L.BeamSearchDecoder(cell, 0, END, width, embed, score), inits, max_step_num=6, **options)


def helped(helper, **options):
    return decode(L.BasicDecoder(L.GRUCell(4, wide()), helper, score), normal(3, 4), **options)


def step(scores, ids=None, last=(3, END, 4, END, END), **options):
    lod = [[3, 2], [1] * 5]
    totals = given(rng.randn(5, 1) - 1, lod, gradient=False)
    last, scores = given(np.array(last)[:, None], lod), given(scores, lod, gradient=False)
    ids = None if ids is None else given(ids, lod)
    return L.beam_search(last, totals, ids, scores, 3, END, return_parent_idx=True, **options)


def own_loop(width):
    """The search of the older scripts: a While, tensor arrays, and LoD for the beams."""
    lod, time = [[1] * 4] * 2, L.zeros([1], "int64")
    firsts = given([[0]] * 4, lod), given([[0.0]] * 4, lod, gradient=False), normal(4, 4)
    ids, scores, states = [L.array_write(first, time) for first in firsts]
    limit = L.fill_constant([1], "int64", 7)
    goes_on = L.less_than(time, limit)
    with L.While(goes_on).block():
        last, totals, state = [L.array_read(array, time) for array in (ids, scores, states)]
        state = L.sequence_expand(state, totals)
        state = L.fc([state, L.embedding(last, [WORDS, 3], param_attr=wide())], 4, 1, wide(), act="tanh")
        best, words = L.topk(L.softmax(score(L.lod_reset(state, totals))), width)
        summed = L.elementwise_add(L.log(best), L.reshape(totals, [-1]), axis=0)
        chosen = L.beam_search(last, totals, words, summed, width, END)
        L.increment(time)
        for value, array in zip(chosen + (state,), (ids, scores, states)):
            L.array_write(value, time, array)
        L.logical_and(L.less_than(time, limit), L.logical_not(L.is_empty(chosen[0])), goes_on)
    return L.beam_search_decode(ids, scores, width, END)


def starts():
    return given([0, 2, 3])


LAYERS = {
    "search_gru": lambda: searched(L.GRUCell(4, wide()), normal(3, 4), 3),
    "search_lstm": lambda: searched(L.LSTMCell(4, wide()), [normal(2, 4), normal(2, 4)], 2, is_test=True, output_time_major=True),
    "search_wide": lambda: searched(L.GRUCell(4, wide()), normal(4, 4), 4),
    "helped_training": lambda: helped(L.TrainingHelper(normal(3, 4, 2), given([4, 1, 3])), impute_finished=True),
    "helped_training_by_time": lambda: helped(L.TrainingHelper(normal(4, 3, 2), given([2, 0, 3]), time_major=True)),
    "helped_greedy": lambda: helped(L.GreedyEmbeddingHelper(embed, starts(), END), max_step_num=4),
    "helped_sampling": lambda: helped(L.SampleEmbeddingHelper(embed, starts(), END, 2.0, seed=9), max_step_num=4),
    "tiled": lambda: L.BeamSearchDecoder.tile_beam_merge_with_batch(normal(2, 3, 2), 2),
    "tree": lambda: L.gather_tree(given(rng.randint(9, size=(4, 2, 3))), given(rng.randint(3, size=(4, 2, 3)))),
    "step": lambda: step(rng.randn(5, 4) - 2, rng.randint(9, size=(5, 4))),
    "step_from_probabilities": lambda: step(rng.dirichlet([1] * 9, 5), last=[2] * 5, is_accumulated=False),
    "own_loop_narrow": lambda: own_loop(2),
    "own_loop_wide": lambda: own_loop(4),
}
for number in range(6):
    LAYERS["step_with_ties_%d" % number] = lambda: step(rng.randint(2, size=(5, 9)) * 1.0, last=[2] * 5)

report(fluid.Executor(fluid.CPUPlace()), LAYERS, misdeclared=("own_loop",))
