"""Functions that fill the same array again."""

import threading
from collections import OrderedDict, namedtuple

import numpy as np
import pytest

from feedline import Pipeline
from feedline.reader.nest import flatten

Pair = namedtuple("Pair", "first second")
LARGE = 10_000


def kept_dict(buffer, kept):
    kept.setdefault("x", np.empty_like(buffer))[:] = buffer
    return kept


RESULTS = {
    "array": lambda buffer, _: buffer,
    "view": lambda buffer, _: buffer.reshape(2, -1)[1:],
    "read-only view": lambda buffer, _: np.broadcast_to(buffer, (2, len(buffer))),
    "foreign memory": lambda buffer, _: np.frombuffer(buffer.data),
    "structure": lambda buffer, _: Pair({"x": [buffer]}, buffer[::2]),
    "kept dict": kept_dict,
}


def filling(result, size):
    buffer, kept = np.empty(size), OrderedDict()

    def fill(x, rng=None):
        buffer[:] = x
        return result(buffer, kept)

    return fill


def values(elements):
    return [{float(x) for leaf in flatten(each) for x in np.unique(leaf)} for each in elements]


@pytest.mark.parametrize("size", [4, LARGE])
@pytest.mark.parametrize("result", RESULTS.values(), ids=RESULTS)
def test_each_result_keeps_its_values(result, size):
    assert values(list(Pipeline.range(3).map(filling(result, size)))) == [{0}, {1}, {2}]


@pytest.mark.parametrize(
    "options", [{"num_parallel_calls": 1}, {"deterministic": False}, {"backend": "process"}]
)
def test_wherever_the_function_runs(options):
    pipeline = Pipeline.range(200).random_map(filling(RESULTS["array"], 4), **options).batch(200)
    assert next(iter(pipeline))[:, 0].tolist() == list(range(200))


def test_a_list_and_a_tensor_too():
    torch = pytest.importorskip("torch")
    buffer, row = np.zeros(2), [0]

    def fill(x):
        buffer[:] = row[0] = int(x)
        return torch.from_numpy(buffer), row

    assert values(list(Pipeline.range(3).map(fill))) == [{0}, {1}, {2}]


def test_new_arrays_inputs_and_mapped_files_are_not_copied(tmp_path):
    addresses, mapped = [], np.memmap(tmp_path / "file", "f8", "w+", shape=LARGE)

    def make(_):
        array = np.zeros(LARGE)
        addresses.append(array.ctypes.data)
        return {"new": array.reshape(2, -1)}, mapped

    new, file = next(iter(Pipeline.range(1).map(make).map(lambda a, b: (a["new"][:], b))))
    assert [new.ctypes.data] == addresses
    assert file is mapped


def test_threads_that_fill_one_array_are_an_error_that_cannot_be_skipped():
    buffer, both = np.zeros(4), threading.Barrier(2)

    def fill(x):
        buffer[:] = x
        if x < 2:
            both.wait(10)
        threading.Event().wait(0.001)  # lets the other thread take the next element
        return buffer

    with pytest.raises(RuntimeError, match=r"map\(fill\) fills one array from several threads"):
        list(Pipeline.range(500).map(fill, 2).ignore_errors())


def test_threads_may_share_a_constant_or_each_fill_their_own():
    table, own = np.arange(12.0).reshape(3, 4), threading.local()

    def fill(x):
        own.__dict__.setdefault("buffer", np.empty(4))[:] = x
        return own.buffer, table[x % 3]

    rows = list(Pipeline.range(300).map(fill, 4))
    assert [(a[0], b[0]) for a, b in rows] == [(x, 4 * (x % 3)) for x in range(300)]
