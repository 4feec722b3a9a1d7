"""Trains and exports sequence models, or loads those and checks that they predict the same.

Usage: sequences.py write|read FOLDER
"""

import json
import os
import sys

import numpy as np
import paddle.fluid as fluid

L, CPU = fluid.layers, fluid.CPUPlace()
WORDS, WIDTH, START, END, BEAM = 8, 12, 0, 1, 3


def batch(seed):
    """Sentences; for each word, whether it is above the one before; and the sentences reversed."""
    rng = np.random.RandomState(seed)
    lengths = rng.randint(2, 5, 16).tolist()
    sentences = [rng.randint(2, WORDS, length).tolist() for length in lengths]
    lists = {
        "words": sentences,
        "tags": [[2, *(np.diff(words) > 0)] for words in sentences],
        "given": [[START, *words[::-1]] for words in sentences],
        "wanted": [[*words[::-1], END] for words in sentences],
    }
    feed = {
        name: fluid.create_lod_tensor(np.concatenate(rows)[:, None], [list(map(len, rows))], CPU)
        for name, rows in lists.items()
    }
    feed["starts"] = fluid.create_lod_tensor(np.full((16, 1), START), [[1] * 16] * 2, CPU)
    return feed


def ids(name, levels=1):
    return fluid.data(name, [None, 1], "int64", levels)


def padded(x):
    return L.sequence_pad(x, L.zeros([1], x.dtype))


def tagger(training):
    x = L.embedding(ids("words"), [WORDS, WIDTH])
    ways = [L.dynamic_lstm(L.fc(x, 4 * WIDTH), 4 * WIDTH, is_reverse=r)[0] for r in (False, True)]
    scores, shared = L.fc(ways, 3), fluid.ParamAttr("transitions")
    loss = L.linear_chain_crf(scores, ids("tags"), shared)
    return loss if training else [L.crf_decoding(scores, shared)]


class Attending(L.RNNCell):
    def __init__(self):
        self.gru = L.GRUCell(WIDTH)

    def call(self, word, state, source):
        query = L.unsqueeze(L.fc(state, WIDTH, param_attr="query", bias_attr=False), [1])
        seen = L.matmul(L.softmax(L.matmul(query, source, transpose_y=True)), source)
        return self.gru(L.concat([word, L.squeeze(seen, [1])], 1), state)


def embed(words):
    return fluid.embedding(words, [WORDS, WIDTH], param_attr="target")


def score(x):
    return L.fc(x, WORDS, len(x.shape) - 1, "scores", "offsets")


def translator(training):
    """With cells, attention and BeamSearchDecoder."""
    source, lengths = padded(L.embedding(ids("words"), [WORDS, WIDTH]))
    source, (state, _) = L.rnn(L.LSTMCell(WIDTH), source, sequence_length=lengths)
    if training:
        given, lengths = padded(L.embedding(ids("given"), [WORDS, WIDTH], param_attr="target"))
        steps = L.sequence_unpad(L.rnn(Attending(), given, state, source=source)[0], lengths)
        return L.softmax_with_cross_entropy(score(steps), ids("wanted"))
    decoder = L.BeamSearchDecoder(Attending(), START, END, BEAM, embed, score)
    source = decoder.tile_beam_merge_with_batch(source, BEAM)
    return [L.dynamic_decode(decoder, state, 6, source=source)[0]]


def lod_translator(training):
    """With DynamicRNN, and with beam_search in a While."""

    def step(state, word):
        word = L.embedding(word, [WORDS, WIDTH], param_attr="target")
        gates = L.fc(word, 3 * WIDTH, param_attr="input", bias_attr=False)
        return L.gru_unit(gates, state, 3 * WIDTH, "recurrent", "bias")[0]

    x = L.fc(L.embedding(ids("words"), [WORDS, WIDTH]), 3 * WIDTH)
    context = L.sequence_last_step(L.dynamic_gru(x, WIDTH))
    if training:
        rnn = L.DynamicRNN()
        with rnn.block():
            word, state = rnn.step_input(ids("given")), rnn.memory(context, need_reorder=True)
            new = step(state, word)
            rnn.update_memory(state, new)
            rnn.output(new)
        return L.softmax_with_cross_entropy(score(rnn()), ids("wanted"))
    time, limit, starts = L.zeros([1], "int64"), L.fill_constant([1], "int64", 7), ids("starts", 2)
    firsts = starts, L.cast(starts, "float32") * 0, context
    arrays, goes_on = [L.array_write(first, time) for first in firsts], L.less_than(time, limit)
    with L.While(goes_on).block():
        last, totals, state = (L.array_read(array, time) for array in arrays)
        state = step(state, last)
        chances = L.lod_reset(L.softmax(score(state)), totals)
        options = {"is_accumulated": False, "return_parent_idx": True}
        last, totals, parents = L.beam_search(last, totals, None, chances, BEAM, END, **options)
        L.increment(time)
        for at, value in enumerate([last, totals, L.gather(state, parents)]):
            L.array_write(value, time, arrays[at])
        L.logical_and(L.less_than(time, limit), L.logical_not(L.is_empty(last)), goes_on)
    return list(L.beam_search_decode(arrays[0], arrays[1], BEAM, END))


def build(model, training):
    main, startup = fluid.Program(), fluid.Program()
    startup.random_seed = 5
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        made = model(training)
        if training:
            made = L.mean(made)
            fluid.optimizer.Adam(0.03).minimize(made)
    return main, startup, made


def predict(exe, folder):
    program, names, fetches = fluid.io.load_inference_model(folder, exe)
    feeds = [{name: batch(seed)[name] for name in names} for seed in range(100, 104)]
    results = [
        each for feed in feeds for each in exe.run(program, feed, fetches, return_numpy=False)
    ]
    return [[np.array(tensor).tolist(), tensor.lod()] for tensor in results]


def write(exe, model, folder):
    main, startup, loss = build(model, True)
    exe.run(startup)
    names = [name for name in batch(0) if main.global_block().has_var(name)]
    feeds = ({name: batch(seed)[name] for name in names} for seed in range(60))
    losses = [exe.run(main, feed, [loss])[0].item() for feed in feeds]
    assert losses[-1] < losses[0] * 0.6, losses
    main, _, results = build(model, False)
    names = [name for name in ("words", "starts") if main.global_block().has_var(name)]
    fluid.io.save_inference_model(folder, names, results, exe, main)
    with open(os.path.join(folder, "predictions.json"), "w") as file:
        json.dump(predict(exe, folder), file)


def read(exe, model, folder):
    with open(os.path.join(folder, "predictions.json")) as file:
        wanted = json.load(file)
    for at, (values, lod) in enumerate(predict(exe, folder)):
        assert lod == wanted[at][1], (model.__name__, lod, wanted[at][1])
        np.testing.assert_allclose(values, wanted[at][0], 1e-4, 1e-5, err_msg=model.__name__)


action = {"write": write, "read": read}[sys.argv[1]]
for model in tagger, translator, lod_translator:
    with fluid.scope_guard(fluid.Scope()):
        action(fluid.Executor(CPU), model, os.path.join(sys.argv[2], model.__name__))
