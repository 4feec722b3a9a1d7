from collections import OrderedDict, namedtuple

import numpy as np
import pytest

from feedline import default_collate

Pair = namedtuple("Pair", "left right")


def test_structure_and_dtypes_are_kept():
    samples = [OrderedDict(pair=Pair(np.uint8([i, i]), i / 2), name=str(i)) for i in range(2)]
    batch = default_collate(samples)
    assert type(batch) is OrderedDict
    assert batch["name"] == ["0", "1"]
    np.testing.assert_array_equal(batch["pair"].left, np.uint8([[0, 0], [1, 1]]), strict=True)
    np.testing.assert_array_equal(batch["pair"].right, np.float64([0, 0.5]), strict=True)


def test_a_batch_shares_no_memory_with_its_samples():
    sample = np.zeros(3)
    assert not np.shares_memory(default_collate([sample]), sample)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([], "empty"),
        ([{"x": np.zeros(2)}, {"x": np.zeros(3)}], r"(?s)sample 1 has \(3,\).*field 'x'"),
        ([(1, 2), (1, 2), (1,)], "sample 2 has 1"),
        ([{"a": 1}, {"a": 1, "b": 2}], "keys"),
        ([1, None], "None"),
        ([1, "2"], "'2'"),
        ([object()], "type object"),
    ],
)
def test_samples_that_do_not_fit_are_named(samples, message):
    with pytest.raises((TypeError, ValueError), match=message):
        default_collate(samples)


@pytest.mark.parametrize("kind", [list, np.array])
def test_ragged_samples_raise_what_torch_does(kind):
    with pytest.raises(RuntimeError, match="sample 1 has"):
        default_collate([kind([1]), kind([1, 2])])
