import numpy as np
import pytest

from feedline.executor.native.llvm.target import AVX2, AVX512
from tests.executor.native.support import NativeHost
from tests.executor.tape.kernels import check_replay, record


def through_a_maximum(machine, y, x, weights):
    dy = (y == y.max(0, keepdims=True)) * y
    return [dy @ weights, x.T @ dy]


def arrays(rows, depth=131):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape) for shape in [(rows, depth), (rows, 77), (depth, 45)]]


def sparse_products(host):
    return sum(step.name == "_sparse_product" for step in host.steps)


@pytest.mark.parametrize("target", [AVX2, AVX512], ids=lambda target: target.name)
def test_any_values_and_sizes_give_the_dense_result(target):
    host = NativeHost(target)
    recording = record(host, through_a_maximum, *arrays(300), varying=(0,))
    assert sparse_products(host) == 2
    y, x, weights = arrays(300)
    spoilt = x.copy(), weights.copy()
    spoilt[0][7, 3], spoilt[1][100, 2], spoilt[1][130, 9] = np.inf, np.nan, -np.inf
    for case in (arrays(3), arrays(300), (np.ones_like(y), x, weights), (y, *spoilt)):
        check_replay(recording, host, through_a_maximum, *case)


def test_a_depth_beyond_one_list_of_nonzeros():
    def kernel(machine, ids, columns, weights):
        return [(ids == columns).astype(weights.dtype) @ weights]

    rng, host = np.random.default_rng(0), NativeHost()
    case = rng.integers(70_000, size=(40, 1)), np.arange(70_000), rng.random((70_000, 32), "f")
    case[0][:2, 0] = 0, 69_999
    check_replay(record(host, kernel, *case), host, kernel, *case)
    assert sparse_products(host) == 1


def test_a_maximum_of_few_leaves_the_product_dense():
    def kernel(machine, y, weights):
        pairs = y.reshape(len(y), -1, 2)
        return [(pairs * (pairs == pairs.max(2, keepdims=True))).reshape(y.shape) @ weights]

    record(host := NativeHost(), kernel, *arrays(300, 132)[::2])
    assert sparse_products(host) == 0
