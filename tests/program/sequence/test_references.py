"""What Paddle cannot show on a CPU: cuDNN's LSTM, against torch, and unseeded draws."""

import numpy as np
import pytest

from feedline import fluid
from tests.program.sequence.support import run

L = fluid.layers


@pytest.mark.parametrize("both_ways", [False, True])
def test_lstm_has_the_results_and_the_layout_of_cudnn(both_ways):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    peer = torch.nn.LSTM(3, 2, num_layers=2, bidirectional=both_ways)
    parts = [
        p.ravel() for kind in (slice(2), slice(2, 4)) for own in peer.all_weights for p in own[kind]
    ]
    start = fluid.initializer.NumpyArrayInitializer(torch.cat(parts).detach().numpy())
    steps, h, c = torch.randn(5, 4, 3), *torch.randn(2, 4 if both_ways else 2, 4, 2)

    def build(x):
        inputs = (x.given(tensor.numpy()) for tensor in (steps, h, c))
        return L.lstm(*inputs, 5, 2, 2, is_bidirec=both_ways, default_initializer=start)

    out, states = peer(steps, (h, c))
    for got, wanted in zip(run(build), (out, *states), strict=True):
        np.testing.assert_allclose(got, wanted.detach(), atol=1e-5)


def test_lstm_drops_values_between_layers_only_in_training():
    def outputs(layers, **options):
        def build(x):
            return L.lstm(x(3, 8, 2), x(layers, 8, 4), x(layers, 8, 4), 3, 4, layers, **options)[0]

        return run(build)[0]

    assert (outputs(2, dropout_prob=0.5) != outputs(2)).any()
    np.testing.assert_array_equal(outputs(2, dropout_prob=0.5, is_test=True), outputs(2))
    np.testing.assert_array_equal(outputs(1, dropout_prob=0.5), outputs(1))


def test_sampling_id_follows_the_probabilities(place):
    chances = [0.1, 0, 0.6, 0.3]
    (ids,) = run(lambda x: L.sampling_id(x.given([chances] * 20000)), place, repeats=3)
    np.testing.assert_allclose(np.bincount(ids) / len(ids), chances, atol=0.025)


@pytest.mark.parametrize("sampler", ["uniform", "log_uniform", "custom_dist"])
def test_fresh_draws_of_nce_cost_what_paddles_seeded_ones_do(sampler, place):
    def build(x, seed):
        options = {"sampler": sampler, "custom_dist": [0.7, 0.1, 0.05, 0.15], "seed": seed}
        return L.nce(x(1, 3) * 4, x.given([[1]]), 4, num_neg_samples=50000, **options)

    fresh, seeded = (run(lambda x, s=seed: build(x, s), place, repeats=3) for seed in (0, 1))
    np.testing.assert_allclose(fresh, seeded, rtol=0.03)


def test_lstm_is_saved_with_the_cache_that_paddle_wants_and_loaded_without_it(tmp_path):
    x, state = fluid.data("x", [2, 1, 3]), L.zeros([1, 1, 2], "float32")
    y, exe, feed = (
        L.lstm(x, state, state, 2, 2, 1)[0],
        fluid.Executor(),
        {"x": np.ones((2, 1, 3), "float32")},
    )
    exe.run(fluid.default_startup_program())
    fluid.io.save_inference_model(tmp_path, ["x"], [y], exe)
    assert b"Cache" in (tmp_path / "__model__").read_bytes()
    loaded, _, fetches = fluid.io.load_inference_model(tmp_path, exe)
    np.testing.assert_array_equal(
        exe.run(loaded, feed, fetches), exe.run(feed=feed, fetch_list=[y])
    )


@pytest.mark.parametrize("size", [200, 1003, 7000])
def test_the_best_of_a_vocabulary_are_those_of_a_stable_sort(size, place):
    rng = np.random.default_rng(size)
    scores = np.stack([rng.standard_normal(size).round(1), np.arange(size), np.full(size, -np.inf)])
    scores[0, ::5] = np.nan
    (found,) = run(lambda x: L.topk(x.given(scores), 3)[1], place, repeats=3)
    np.testing.assert_array_equal(found, np.argsort(-scores, kind="stable")[:, :3])
