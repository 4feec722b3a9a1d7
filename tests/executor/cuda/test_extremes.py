"""CUDA against the CPU on values where CuPy's arithmetic and NumPy's could part."""

import numpy as np
import pytest

from feedline import fluid
from tests.program.examples import EXAMPLES, build
from tests.simulated.fixtures import use_real_gpu

L = fluid.layers

EXTREMES = {
    "undefined": [np.nan, np.inf, -np.inf, np.inf, -np.inf],  # of two NaNs, either may win
    "far": [0.0, -0.0, 1e8, -3e8, 1e-20, 100.0, -100.0] * 2,
}


def results(place, main, startup, feed, fetches, runs):
    """Each run starts afresh. The early ones are eager and the last is a replay."""
    executor, scope, found = fluid.Executor(place), fluid.Scope(), []
    for _ in range(runs):
        executor.run(startup, scope=scope)
        tensors = executor.run(main, feed, fetches, scope=scope, return_numpy=False)
        found.append([np.array(tensor) for tensor in tensors])
    return found


def on_both(feed, fetches, main=None, startup=None):
    """Pairs of what CUDA gives and what the CPU gives."""
    program = main or fluid.default_main_program(), startup or fluid.default_startup_program()
    (wanted,) = results(fluid.CPUPlace(), *program, feed, fetches, runs=1)
    for found in results(fluid.CUDAPlace(0), *program, feed, fetches, runs=3):
        yield from zip(found, wanted, strict=True)


def test_large_integers_divide_exactly(cuda):
    tops = [2**62 + 1, -(2**62) - 3, 2**53 + 1, 7, -7, 0, 6, 2**63 - 1]
    bottoms = [1000003, 10, -3, -2, 2, 5, -3, 2**53 + 1]
    x, y = (fluid.data(name, [None], "int64") for name in "xy")
    fetches = [L.elementwise_mod(x, y), L.elementwise_div(x, y), L.elementwise_floordiv(x, y)]
    pairs = list(zip(tops, bottoms, strict=True))
    quotients = [abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) for a, b in pairs]
    remainders = [a - q * b for (a, b), q in zip(pairs, quotients, strict=True)]
    both = on_both({"x": np.array(tops), "y": np.array(bottoms)}, fetches)
    for (found, on_cpu), exact in zip(both, [remainders, quotients, quotients] * 3, strict=True):
        assert found.tolist() == on_cpu.tolist() == exact


def test_float_remainders_are_exact(cuda):
    x, y = np.array([[1e8, -1e8, 1e8, 5.5, 3e38], [7, 7, -7, -2, 3]], "float32")
    remainder = L.elementwise_mod(fluid.data("x", [None]), fluid.data("y", [None]))
    for found, on_cpu in on_both({"x": x, "y": y}, [remainder]):
        assert found.tolist() == on_cpu.tolist() == (x % y).tolist()


def test_a_sequences_maximum_keeps_a_nan(cuda):
    values = np.array([[1], [np.nan], [3], [2], [5]], "float32")
    pooled = L.sequence_pool(fluid.data("x", [None, 1], lod_level=1), "max")
    feed = {"x": fluid.create_lod_tensor(values, [[3, 2]], fluid.CPUPlace())}
    for pair in on_both(feed, [pooled]):
        np.testing.assert_equal(pair, [[[np.nan], [5]]] * 2)


def with_extremes(value, extremes):
    """Every fifth float is replaced, while the extremes last."""
    array = np.array(value)
    if array.dtype.kind != "f":
        return value
    places = array.reshape(-1)[1::5][: len(extremes)]
    places[...] = extremes[: places.size]
    if isinstance(value, np.ndarray):
        return array
    return fluid.create_lod_tensor(array, value.recursive_sequence_lengths(), fluid.CPUPlace())


@pytest.mark.skipif(not use_real_gpu(), reason="the simulated device computes with NumPy")
@pytest.mark.parametrize("kind", EXTREMES)
@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_agrees_with_the_cpu(name, kind, cuda):
    example = build(name)
    feed = {key: with_extremes(value, EXTREMES[kind]) for key, value in example.feed.items()}
    # The examples' loss takes a sine, which turns the last bit of a large value into noise.
    compared = len(example.outputs) if kind == "far" else len(example.fetches)
    try:
        results(fluid.CPUPlace(), example.main, example.startup, feed, example.fetches, runs=1)
    except fluid.core.EnforceNotMet:
        pytest.skip("the op refuses such values")
    pairs = on_both(feed, example.fetches, example.main, example.startup)
    for number, (found, wanted) in enumerate(pairs):
        if number % len(example.fetches) < compared:
            scale = np.abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=1)
            np.testing.assert_allclose(found, wanted, 1e-3, 1e-4 * scale, True, number, strict=True)
