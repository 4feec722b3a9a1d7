"""Seeded random programs of loops, branches and sequences train alike recorded and eager."""

import random

import numpy as np
import pytest

from feedline import fluid
from tests.executor.support import sequences, watched

L = fluid.layers
WIDTH = 5


class Builder:
    """Each method maps a batch of rows to another. Those in SEQUENCES need a LoD."""

    ROWS = "dense", "gate", "by_size", "branch", "loop", "arrays", "overwritten"
    SEQUENCES = "convolved", "recurrent", "pooled"

    def __init__(self, seed):
        self.choose = random.Random(seed).choice
        self.count = fluid.data("count", [1], "int64")

    def layers(self, x, depth):
        for _ in range(self.choose([1, 2, 3]) if depth else 1):
            kinds = self.ROWS + 2 * self.SEQUENCES * x.lod_level if depth else self.ROWS[:3]
            x = getattr(self, self.choose(kinds))(x, depth - 1)
        return x

    def dense(self, x, depth):
        return L.fc(x, WIDTH, act=self.choose(["tanh", "sigmoid", "softmax"]))

    def gate(self, x, depth):
        return x * L.sigmoid(x) + L.layer_norm(x)

    def by_size(self, x, depth):
        rows = L.shape(x)[0]
        return x + L.fill_constant([rows, WIDTH], "float32", 1) / (rows + 1).astype("float32")

    def branch(self, x, depth):
        test = self.count < self.choose([1, 2])
        return L.cond(test, lambda: self.layers(x, depth), lambda: self.layers(x, depth))

    def loop(self, x, depth):
        start = [L.fill_constant([1], "int64", 0), x * 0.5]
        return L.while_loop(
            lambda i, _: i < self.count, lambda i, y: (i + 1, self.layers(y, depth)), start
        )[1]

    def arrays(self, x, depth):
        i = L.fill_constant([1], "int64", 0)
        items = L.array_write(x, i)
        with L.While(goes_on := i < self.count).block():
            item = self.layers(L.array_read(items, i), depth)
            L.array_write(item, L.increment(i), items)
            L.less_than(i, self.count, cond=goes_on)
        return L.array_read(items, i) + L.array_read(items, i * 0)

    def overwritten(self, x, depth):
        y = L.tanh(x)
        before = y * y
        with L.Switch() as switch, switch.case(self.count > 0):
            L.assign(self.layers(y, depth), y)
        return y + before

    def convolved(self, x, depth):
        return L.sequence_conv(x, WIDTH, self.choose([2, 3]), act="tanh")

    def recurrent(self, x, depth):
        rnn = L.DynamicRNN()
        with rnn.block():
            step, state = rnn.step_input(x), rnn.memory(shape=[WIDTH], value=0.1)
            new = self.layers(L.fc([step, state], WIDTH), self.choose([0, 0, depth]))
            rnn.update_memory(state, new)
            rnn.output(new)
        return rnn()

    def pooled(self, x, depth):
        pooled = L.sequence_pool(x, self.choose(["average", "last", "sqrt"]))
        return x + L.sequence_expand_as(L.tanh(pooled), x)


def train(seed, place):
    main, startup, rng = fluid.Program(), fluid.Program(), np.random.default_rng(seed)
    startup.random_seed = 1
    with fluid.program_guard(main, startup), fluid.scope_guard(fluid.Scope()):
        builder = Builder(seed)
        y = builder.layers(builder.dense(fluid.data("x", [None, WIDTH], lod_level=1), 0), 2)
        fluid.optimizer.Momentum(0.05, 0.5).minimize(L.mean(L.square(y - 0.5)))
        (exe := fluid.Executor(place)).run(startup)
        fetched = []
        for _ in range(8):
            x = sequences(rng, [*rng.integers(0, 5, rng.integers(4)), 1], WIDTH)
            feed = {"x": x, "count": rng.integers(3, size=1)}
            fetched += exe.run(main, feed, [y, *main.all_parameters()], return_numpy=False)
    return [(np.array(tensor), tensor.lod()) for tensor in fetched]


def check(seed, place, monkeypatch):
    with watched() as ways:
        recorded = train(seed, place)
    assert ways.replays
    monkeypatch.setenv("FEEDLINE_EAGER", "1")
    for (got, got_lod), (wanted, lod) in zip(recorded, train(seed, fluid.CPUPlace()), strict=True):
        assert got_lod == lod
        np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_on_each_place(seed, place, monkeypatch):
    check(seed, place, monkeypatch)


@pytest.mark.parametrize("seed", range(4, 40))
def test_on_the_numpy_back_end(seed, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CPU_BACKEND", "numpy")
    check(seed, fluid.CPUPlace(), monkeypatch)
