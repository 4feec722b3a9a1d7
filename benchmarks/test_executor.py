"""One training step, and the first one, which plans and records. Run with `make bench-micro`."""

import numpy as np
import pytest

from feedline import fluid

L = fluid.layers


def perceptron(image):
    return L.fc(L.fc(image, 200, act="tanh"), 200, act="tanh")


def convolutions(image):
    for filters in (16, 32):
        image = L.batch_norm(L.conv2d(image, filters, 3, padding=1), act="relu")
        image = L.pool2d(image, 2, pool_stride=2)
    return image


def trainer(features, rows):
    main, startup, scope = fluid.Program(), fluid.Program(), fluid.Scope()
    with fluid.program_guard(main, startup):
        guess = L.fc(features(fluid.data("image", [None, 1, 28, 28])), 10, act="softmax")
        loss = L.mean(L.cross_entropy(guess, fluid.data("label", [None, 1], "int64")))
        fluid.optimizer.Adam().minimize(loss)
    exe, rng = fluid.Executor(), np.random.default_rng(0)
    exe.run(startup, scope=scope)
    feed = {
        "image": rng.random((rows, 1, 28, 28), "float32"),
        "label": rng.integers(10, size=(rows, 1)),
    }
    return lambda: exe.run(main, feed, [loss], scope=scope)[0]


@pytest.mark.parametrize("rows", [8, 64, 256])
@pytest.mark.parametrize("features", [perceptron, convolutions])
def test_step(benchmark, features, rows):
    step = trainer(features, rows)
    first, *_ = (step() for _ in range(30))  # Adam's first few steps may overshoot
    assert benchmark(step) < first


@pytest.mark.parametrize("features", [perceptron, convolutions])
def test_first_step(benchmark, features):
    loss = benchmark.pedantic(
        lambda step: step(), setup=lambda: ([trainer(features, 64)], {}), rounds=5
    )
    assert np.isfinite(loss)
