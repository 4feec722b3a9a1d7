import numpy as np
import pytest

from feedline.reader.engine.buffers import BufferPool


def counting_pool(budget):
    sizes = []
    return BufferPool(budget, lambda n: sizes.append(n) or bytearray(n), min_bytes=256), sizes


@pytest.mark.parametrize(
    "view", [lambda a: a, lambda a: a[3:].T[::2], memoryview, np.from_dlpack, np.asarray]
)
def test_a_block_is_reused_only_when_no_view_is_left(view):
    pool, sizes = counting_pool(1 << 20)
    first = pool.empty((32, 8), "float32")
    first[...] = 1
    kept = view(first)
    del first
    pool.empty((32, 8), "float32")[...] = 2
    assert (np.asarray(kept) == 1).all() and len(sizes) == 2
    del kept
    both = [pool.empty((8, 32), "int32") for _ in range(2)]
    assert len(sizes) == 2 and not np.shares_memory(*both)


def test_ever_changing_shapes_stay_within_the_budget():
    pool, sizes = counting_pool(50_000)
    for length in range(300, 30_000, 7):
        assert pool.empty((length,), "uint8").shape == (length,)
        assert pool.owned_bytes <= 50_000
    assert len(sizes) < 40


def test_small_arrays_and_those_beyond_the_budget_are_ordinary():
    pool, sizes = counting_pool(1024)
    arrays = [pool.empty((n,), "uint8") for n in (0, 255, 1024, 1024)]
    assert [array.flags.owndata for array in arrays] == [True, True, False, True]
    assert sizes == [1024]
