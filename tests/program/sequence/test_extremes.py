"""Empty, single and very long sequences, and inputs that do not fit."""

import tracemalloc

import numpy as np
import pytest

from feedline import fluid
from tests.program.sequence.support import labels, run, sequences, with_gradient

L = fluid.layers

LOOPS = {
    "lstm": lambda x, rows, lengths: L.dynamic_lstm(rows, 12)[0],
    "lstmp": lambda x, rows, lengths: L.dynamic_lstmp(rows, 12, 2, is_reverse=True)[0],
    "gru": lambda x, rows, lengths: L.dynamic_gru(rows, 4),
    "crf": lambda x, rows, lengths: L.linear_chain_crf(
        rows, labels(x, *([1] * n for n in lengths))
    ),
    "ctc": lambda x, rows, lengths: L.warpctc(rows, labels(x, *([1, 2][:n] for n in lengths))),
}


def differentiated(name, lengths):
    def build(x):
        rows = sequences(x, lengths, 12)
        return with_gradient(LOOPS[name](x, rows, lengths), rows)

    return build


@pytest.mark.parametrize("name", LOOPS)
def test_a_sequence_gets_the_same_alone_as_among_empty_ones(name, place):
    y, dx = run(differentiated(name, [3]))
    padded_y, padded_dx = run(differentiated(name, [0, 3, 0]), place, repeats=3)
    np.testing.assert_allclose(padded_y[padded_y.any(1)], y, atol=1e-5)
    np.testing.assert_allclose(padded_dx, dx, atol=1e-5)


@pytest.mark.parametrize("name", LOOPS)
def test_a_batch_of_empty_sequences_has_no_loss_and_no_rows(name, place):
    y, dx = run(differentiated(name, [0, 0]), place, repeats=3)
    assert not y.any()
    assert dx.shape == (0, 12)


@pytest.mark.parametrize("name", LOOPS)
def test_memory_follows_the_tokens_and_not_the_longest_sequence(name):
    lengths = [300] + [1] * 3000
    run(differentiated(name, [2]))  # so that imports are not counted
    tracemalloc.start()
    try:
        run(differentiated(name, lengths))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    padded_input = len(lengths) * max(lengths) * 12 * 4
    assert peak < padded_input / 8


@pytest.mark.parametrize("name", ["crf", "ctc"])
def test_a_very_long_sequence_keeps_its_precision(name):
    def build(x):
        rows = sequences(x, [3000], 6)
        if name == "ctc":
            return with_gradient(L.warpctc(rows, labels(x, x.rng.integers(1, 6, 200))), rows)
        start = fluid.initializer.NumpyArrayInitializer(
            x.rng.standard_normal((8, 6)).astype(x.dtype)
        )
        return with_gradient(
            L.linear_chain_crf(rows, labels(x, x.rng.integers(6, size=3000)), start), rows
        )

    (loss, dx), (exact_loss, exact_dx) = run(build), run(build, dtype="float64")
    np.testing.assert_allclose(loss, exact_loss, rtol=1e-5)
    np.testing.assert_allclose(dx, exact_dx, atol=1e-4)


MISFITS = {
    "the label of sample 1 cannot be aligned: its input needs 1 more": lambda x: L.warpctc(
        sequences(x, [4, 3], 3), labels(x, [1, 2], [1, 1, 2])
    ),
    "the input has 2 sequences, but the label 1": lambda x: L.warpctc(
        sequences(x, [4, 3], 3), labels(x, [1])
    ),
    "a label is 3, but the classes go from 0 to 2": lambda x: L.warpctc(
        sequences(x, [4], 3), labels(x, [3])
    ),
    "sample 1 has 2 steps in the input, but 1 in the label": lambda x: L.linear_chain_crf(
        sequences(x, [1, 2, 1], 3), labels(x, [0], [0], [0, 0])
    ),
    "sample 1 has length 3, but sequences are padded to 2": lambda x: L.linear_chain_crf(
        x(2, 2, 3), x.given([[0, 0]] * 2), length=x.given([2, 3])
    ),
    "sample 1 has 2 steps, so it has no slice of 2 from 1": lambda x: L.sequence_slice(
        sequences(x, [3, 2], 1), x.given([1, 1]), x.given([2, 2])
    ),
    "sample 1 has 3 values, which do not fill rows of 2": lambda x: L.sequence_reshape(
        sequences(x, [2, 1], 3), 2
    ),
    "x has 3 entries for the 2 sequences of y": lambda x: L.sequence_expand(
        x(3, 1), sequences(x, [2, 1], 1)
    ),
    "the label of sample 1 is empty": lambda x: L.edit_distance(
        labels(x, [1], [1]), labels(x, [1], [])
    ),
    "the input has no LoD": lambda x: L.dynamic_gru(x(3, 6), 2),
    r"input must have shape \[-1, 8\], not \[3, 6\]": lambda x: L.dynamic_lstm(
        sequences(x, [3], 6), 8
    ),
    "an initial state has 3 rows for 2 sequences": lambda x: L.dynamic_gru(
        sequences(x, [1, 2], 6), 2, h_0=x(3, 2)
    ),
    "cannot draw 5 distinct classes of 4": lambda x: L.sampled_softmax_with_cross_entropy(
        x(1, 4), x.given([[0]]), 5
    ),
}


@pytest.mark.parametrize("message", MISFITS)
def test_a_misfit_is_named_with_the_users_line(message):
    with pytest.raises(ValueError, match=message) as caught:
        run(MISFITS[message])
    assert "test_extremes.py" in str(caught.value)


def test_a_recorded_ctc_still_refuses_a_label_that_is_too_long(place):
    rows, label = (
        fluid.data("rows", [None, 3], lod_level=1),
        fluid.data("label", [None, 1], "int32", 1),
    )
    loss, exe = L.warpctc(rows, label), fluid.Executor(place)
    feeder = fluid.DataFeeder([rows, label], place)

    def step(*samples):
        return exe.run(
            feed=feeder.feed([(np.zeros((n, 3)), ids) for n, ids in samples]), fetch_list=[loss]
        )

    for steps in range(3, 8):
        step((steps, [1, 2]), (2, [1]))
    with pytest.raises(ValueError, match="sample 1 cannot be aligned"):
        step((6, [1, 2]), (2, [1, 1]))
    np.testing.assert_allclose(step((1, [2]), (0, [])), [[[np.log(3)], [0]]], atol=1e-6)


def test_the_distance_of_a_decoding_that_is_all_blank_is_the_labels_length():
    def build(x):
        nothing = L.ctc_greedy_decoder(x.given([[1.0, 0]] * 3, [[2, 1]]), 0)
        return L.edit_distance(nothing, labels(x, [1], [1, 5, 1]), False, [5])[0]

    assert run(build)[0].tolist() == [[1], [2]]
