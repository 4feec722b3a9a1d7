"""Random array programs, in chunks so small that every way of dividing a loop occurs."""

import os
import random

import numpy as np
import pytest

from feedline.executor.native.llvm.target import AVX2, AVX512, NEON
from feedline.executor.native.loops import chains, launches
from feedline.executor.tape.tables import HostTable
from tests.executor.native.support import NativeHost
from tests.executor.tape.kernels import MOVES, check_replay, record


def _normalised_rows(xp, a, b, axis):
    rows = (a * b).reshape(-1, a.shape[2] * (a.shape[1] if axis else 1))
    e = xp.exp(xp.tanh(rows - rows.max(1, keepdims=True)))
    return (e / e.sum(1, keepdims=True)).reshape(a.shape) + b


def _ids(xp, a, axis):
    return (xp.arange(a.shape[axis]) * 5 + 1) % a.shape[axis] // 2 * 2 - 1


def _scatter(xp, a, b, axis):
    (xp.add, xp.maximum, xp.minimum)[axis].at(a, _ids(xp, a, 0), b * 0.5)


def _interleave(xp, a, b, axis):
    a[:, ::2] = b[:, 1::2] + 1
    a[:, 1::2] *= 0.5
    a[:, 1:3] -= 0.25


def _subtract_own_mean(xp, a, b, axis):
    a -= a.mean(axis, keepdims=True)


MORE_MOVES = [
    _normalised_rows,
    _scatter,
    _interleave,
    _subtract_own_mean,
    lambda xp, a, b, axis: (a * 0.5).take(_ids(xp, a, axis), axis) + b,
    lambda xp, a, b, axis: (a.reshape(-1) * 0.5).reshape(a.shape) + b.min((0, 1)),
    lambda xp, a, b, axis: a + (a * b).mean((1, 2), keepdims=True) * b.mean(0),
    lambda xp, a, b, axis: (a * 0.5).T.copy().reshape(a.shape) + b.mean(),
]


def random_kernel(seed):
    def kernel(machine, table, x, y, state):
        choose, xp = random.Random(seed), machine.xp

        def moves(pool, count):
            for _ in range(count):
                a, b = choose.choice(pool[-3:]), choose.choice([*pool, x])
                made = choose.choice(MOVES + 2 * MORE_MOVES)(xp, a, b, choose.randrange(3))
                pool += [] if made is None else [made]
            return pool

        pool, body_seed = moves([state, x * 1, y + 1], 7), choose.random()
        for (step,) in machine.steps(table):
            choose.seed(body_seed)
            pool[-1][...] = xp.tanh(moves(pool.copy(), 3)[-1] + step)
        return pool[-1], pool[len(pool) // 2]

    return kernel


@pytest.mark.parametrize("seed", range(int(os.environ.get("FEEDLINE_TEST_SEEDS", "4"))))
def test_a_random_kernel_agrees_with_numpy(seed, monkeypatch):
    for module in (launches, chains):
        monkeypatch.setattr(module, "CHUNK_COST", 256)
    rng, host = np.random.default_rng(seed), NativeHost([AVX2, AVX512, NEON][seed % 3])
    varying = [(0,), (0, 2)][seed % 2]

    def arguments(rows, columns):
        return HostTable(np.arange(3).reshape(3, 1)), *rng.normal(size=(3, rows, 4, columns))

    columns = rng.choice([6, 22, 134])
    recording = record(host, random_kernel(seed), *arguments(70, columns), varying=varying)
    for shape in [(70, columns), (10, columns + 12 * (seed % 2))]:
        check_replay(recording, host, random_kernel(seed), *arguments(*shape), tolerance=1e-7)
