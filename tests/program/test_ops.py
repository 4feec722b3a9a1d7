"""Checks that hold for every op, through the table of examples."""

import numpy as np
import pytest

from feedline import fluid
from feedline.program.ops import all_ops
from feedline.program.ops.activations import Tanh
from feedline.program.ops.base import agree
from tests.program.examples import EXAMPLES, build

BUILT = {name: build(name, "float64") for name in EXAMPLES}
STEP = 1e-6


def types_in(*programs):
    return {op.type for program in programs for block in program.blocks for op in block.ops}


def run(example, feed, fetches):
    exe = fluid.Executor(fluid.CPUPlace())
    return exe.run(example.main, feed=feed, fetch_list=fetches, return_numpy=False)


def moved(value, change):
    array = np.array(value) + change
    if isinstance(value, np.ndarray):
        return array
    return fluid.create_lod_tensor(array, value.recursive_sequence_lengths(), fluid.CPUPlace())


def check_gradients(example):
    """Compare each gradient with the loss's slope along a random direction."""
    rng = np.random.default_rng(1)
    fluid.Executor(fluid.CPUPlace()).run(example.startup)
    trained = [p for p in example.main.all_parameters() if p.trainable and not p.stop_gradient]
    feed = example.feed | {p.name: rng.standard_normal(p.shape) for p in trained}
    computed = run(example, feed, list(example.gradients.values()))
    for name, gradient in zip(example.gradients, map(np.array, computed), strict=True):
        assert (gradient.shape, gradient.dtype) == (np.array(feed[name]).shape, np.float64)
        direction = rng.standard_normal(gradient.shape)
        above, below = (
            np.array(run(example, feed | {name: moved(feed[name], s * direction)}, [example.loss]))
            for s in (STEP, -STEP)
        )
        slope = (above - below).item() / (2 * STEP)
        assert np.vdot(gradient, direction) == pytest.approx(slope, rel=1e-5, abs=1e-6), name


def test_every_op_has_an_example():
    used = set().union(*(types_in(example.main, example.startup) for example in BUILT.values()))
    assert all_ops().keys() - used == {"read"}


def test_every_gradient_is_checked():
    checked = types_in(*(example.main for example in BUILT.values() if example.gradients))
    inner = (block for e in BUILT.values() if e.gradients for block in e.main.blocks[1:])
    checked |= {f"{op.type}_grad" for block in inner for op in block.ops}  # made by the executor
    wanted = {f"{name}_grad" for name, op in all_ops().items() if op().has_grad}
    assert wanted - checked == set()


@pytest.mark.parametrize("name", [name for name in BUILT if BUILT[name].gradients])
def test_gradients_match_finite_differences(name):
    check_gradients(BUILT[name])


def test_the_check_catches_a_slightly_wrong_gradient(monkeypatch):
    monkeypatch.setattr(Tanh, "grad", lambda self, ctx, dy, y, x: dy * (1.0001 - y * y))
    with pytest.raises(AssertionError):
        check_gradients(build("tanh", "float64"))


@pytest.mark.parametrize("name", EXAMPLES)
def test_results_are_as_declared_and_inputs_stay_unchanged(name):
    example = build(name)
    before = {name: np.array(value) for name, value in example.feed.items()}
    fluid.Executor(fluid.CPUPlace()).run(example.startup)
    results = run(example, example.feed, example.fetches)
    for var, array in zip(example.fetches, map(np.array, results), strict=True):
        assert array.dtype == var.numpy_dtype, var
        assert agree(array.shape, var.shape), var
    for var, tensor in zip(example.outputs, results, strict=False):
        assert len(tensor.lod()) == var.lod_level, var
    for name, array in before.items():
        np.testing.assert_array_equal(np.array(example.feed[name]), array)
