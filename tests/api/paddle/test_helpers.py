"""Small helpers of Paddle's that scripts call."""

import numpy as np
import pytest

from feedline import fluid, paddle


def test_compat_converts_one_level_and_rounds_as_python_2():
    names = [b"a", "b", 1.5]
    assert paddle.compat.to_text(names, inplace=True) is names
    assert (names, paddle.compat.to_bytes({"é"})) == (["a", "b", 1.5], {"é".encode()})
    assert [paddle.compat.round(x) for x in (0.5, -2.5, 1.4)] == [1, -3, 1]


def test_a_weighted_average():
    average = fluid.average.WeightedAverage()
    average.add(np.array([1.0]), 1)
    average.add(np.array([5.0]), 3)
    assert average.eval() == [4]


def test_random_sequences_reach_both_bounds():
    tensor = fluid.create_random_int_lodtensor([[99, 1]], [2], fluid.CPUPlace(), low=3, high=4)
    assert (tensor.lod(), tensor.shape()) == ([[0, 99, 100]], [100, 2])
    assert set(np.array(tensor).flat) == {3, 4}


def test_memory_usage_counts_each_result():
    fluid.layers.relu(fluid.data("x", [None, 256]))
    low, high, unit = fluid.contrib.memory_usage(fluid.default_main_program(), 10)
    assert (low, high, unit) == (pytest.approx(10.5), pytest.approx(11), "KB")


def test_a_missing_method_is_named_as_a_missing_name_is():
    variable = fluid.layers.relu(fluid.data("x", [1]))
    block = variable.block
    for each in variable, block, block.program, block.ops[0], fluid.Executor(), fluid.LoDTensor():
        assert not hasattr(each, "numpy")
        with pytest.raises(NotImplementedError, match=rf"^{type(each).__name__}\.numpy is not"):
            each.numpy()
