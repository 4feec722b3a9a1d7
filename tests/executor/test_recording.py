"""Recorded plans against eager ones, and when each is used."""

import numpy as np
import pytest

from feedline import fluid
from feedline.executor.plan import runner
from feedline.executor.tape.ir import NotTraceable

L = fluid.layers


@pytest.fixture
def recordings(monkeypatch):
    made, record = [], runner.Recording

    def spy(routine, device, inputs, state):
        recording = record(routine, device, inputs, state)
        made.append([array.shape for array in inputs])
        return recording

    monkeypatch.setattr(runner, "Recording", spy)
    return made


def never_record(monkeypatch):
    def refuse(*_):
        raise NotTraceable

    monkeypatch.setattr(runner, "Recording", refuse)


def convnet(image):
    stem = fluid.nets.simple_img_conv_pool(image, 6, 3, 2, 2, conv_padding=1, act="relu")
    branch = L.batch_norm(L.conv2d(stem, 8, 3, stride=2, padding=1, bias_attr=False), act="relu")
    joined = L.elementwise_add(L.conv2d(branch, 8, 3, padding=1), L.conv2d(stem, 8, 1, stride=2))
    return L.pool2d(
        L.conv2d_transpose(joined, 4, filter_size=2, stride=2), global_pooling=True, pool_type="avg"
    )


def train(network, place, sizes):
    main, startup = fluid.Program(), fluid.Program()
    startup.random_seed = 1
    with fluid.program_guard(main, startup), fluid.scope_guard(fluid.Scope()):
        features = network(fluid.data("x", [None, 2, 20, 20]))
        guess = L.fc(features, 5, act="softmax")
        loss = L.mean(L.cross_entropy(guess, fluid.data("y", [None, 1], "int64")))
        fluid.optimizer.Momentum(L.exponential_decay(0.05, 2, 0.9), 0.9).minimize(loss)
        exe, rng = fluid.Executor(place), np.random.default_rng(0)
        exe.run(startup)
        feeds = (
            {"x": rng.random((n, 2, 20, 20), "float32"), "y": rng.integers(5, size=(n, 1))}
            for n in sizes
        )
        return np.concatenate([exe.run(main, feed, [guess])[0] for feed in feeds])


@pytest.mark.parametrize(
    "network", [convnet, lambda x: L.fc(x, 300, act="tanh")], ids=["conv", "mlp"]
)
def test_training_is_the_same_recorded_and_eager(network, place, recordings, monkeypatch):
    sizes = [64, 64, 64, 7, 64, 7]
    recorded = train(network, place, sizes)
    assert [shapes[0][0] for shapes in recordings] == [64, 7]
    never_record(monkeypatch)
    np.testing.assert_allclose(recorded, train(network, fluid.CPUPlace(), sizes), atol=2e-5)


@pytest.mark.parametrize("sizes", [range(1, 400), [*range(1, 30)] * 40], ids=["new", "cycling"])
def test_ever_changing_shapes_are_not_recorded_over_and_over(recordings, sizes):
    total = L.reduce_sum(fluid.data("x", [None, 2]))
    exe = fluid.Executor()
    for size in sizes:
        assert exe.run(feed={"x": np.ones((size, 2), "float32")}, fetch_list=[total])[0] == 2 * size
    assert len(recordings) <= 8


def test_a_persistable_result_stays_recorded_through_short_batches(place, recordings):
    doubled = fluid.data("x", [None, 1]) * 2
    doubled.persistable = True
    exe = fluid.Executor(place)
    for step, rows in enumerate([4, 4, 1, 4, 4, 1]):
        exe.run(feed={"x": np.full((rows, 1), step, "float32")})
        kept = np.array(fluid.global_scope().find_var(doubled.name))
        assert kept.tolist() == [[2 * step]] * rows
    assert recordings == [[(4, 1)], [(1, 1)]]


def test_the_startup_program_draws_anew_on_every_run():
    L.create_parameter([50], "float32", name="w")
    exe = fluid.Executor()
    draws = [exe.run(fluid.default_startup_program(), fetch_list=["w"])[0] for _ in range(4)]
    assert len({draw.tobytes() for draw in draws}) == 4
