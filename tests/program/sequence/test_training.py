"""Whole models, on batches whose sizes and lengths all differ."""

import sys

import numpy as np
import pytest

from feedline import fluid
from tests.commands import ROOT, run
from tests.executor.support import watched

L = fluid.layers


def tagger(words, x):
    hidden = L.dynamic_gru(L.fc(L.dynamic_lstm(x, 12)[0], 6), 2, is_reverse=True)
    scores = L.fc(L.row_conv(hidden, 1), 5)
    loss = L.linear_chain_crf(scores, words, "transitions")
    return loss, *L.chunk_eval(L.crf_decoding(scores, "transitions"), words, "IOB", 2)


def transcriber(words, x):
    frames = L.sequence_reshape(L.sequence_concat([x, L.dynamic_lstmp(x, 12, 12)[0]]), 6)
    context = L.sequence_expand(L.sequence_pool(frames, "max"), frames)
    return (L.warpctc(frames + context, words, blank=5),)


def cells(words, x):
    padded, lengths = L.sequence_pad(x, L.zeros([1], "float32"))
    _, (hidden, _) = L.rnn(L.LSTMCell(3), padded, sequence_length=lengths, is_reverse=True)
    return (L.hsigmoid(hidden, L.sequence_pool(words.astype("float32"), "max").astype("int64"), 5),)


@pytest.mark.parametrize("model", [tagger, transcriber, cells])
def test_a_model_is_recorded_for_all_batches_and_learns_as_it_does_eagerly(
    model, place, recordings, monkeypatch
):
    fluid.default_startup_program().random_seed = 1
    words = fluid.data("words", [None, 1], "int64", lod_level=1)
    loss, *others = model(words, L.embedding(words, [5, 12]))
    fluid.optimizer.SGD(0.05).minimize(loss := L.mean(loss))

    def train(place):
        rng, scope, exe = np.random.default_rng(0), fluid.Scope(), fluid.Executor(place)
        exe.run(fluid.default_startup_program(), scope=scope)
        main = fluid.default_main_program().clone()
        for _ in range(12):
            lengths = [*rng.integers(0, 7, rng.integers(3, 9)).tolist(), int(rng.integers(9, 14))]
            ids = fluid.create_lod_tensor(rng.integers(5, size=(sum(lengths), 1)), [lengths], place)
            yield np.concatenate(exe.run(main, {"words": ids}, [loss, *others], scope=scope))

    with monkeypatch.context() as patch:
        patch.setenv("FEEDLINE_EAGER", "1")
        wanted = list(train(fluid.CPUPlace()))
    steps = train(place)
    found = [next(steps) for _ in range(6)]
    made = len(recordings)
    with watched() as ways:
        found += steps
    np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-5)
    assert (ways.replays, ways.eager, len(recordings)) == (6, [], made)


def test_the_example_learns_to_find_words(tmp_path):
    printed = run(sys.executable, ROOT / "examples" / "tagger.py", "--epochs", 1, cwd=tmp_path)
    assert float(printed.splitlines()[0].split()[-1]) > 0.4
