import errno
import os
import resource
import select
import signal
import sys
from functools import partial

import numpy as np
import psutil
import pytest

from feedline.reader.workers import ProcessPool, WorkerError, link, segments
from tests.leaks import no_leaks, shared_segments

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def filled(value, size=100_000):
    return np.full(size, value, np.int32)


def run(pool, *args):
    return pool.result(pool.submit(*args), 60)


def no_space(size):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def without_shared_memory(function, *args):
    segments.create = no_space
    return function(*args)


def test_arrays_of_every_layout_cross_both_ways():
    grid = np.arange(60_000.0).reshape(200, 300)
    arrays = [grid, grid.T, grid[::2, ::3], grid[:0], grid[0], grid.astype(">i4"), grid.astype("U")]
    arrays += [grid.astype("M8[s]"), np.array([{}, None]), np.zeros(9000, "i1,f8"), np.array(5)]
    with ProcessPool(lambda value: value, 1, "echo") as pool:
        for sent, received in zip(arrays, run(pool, arrays), strict=True):
            np.testing.assert_array_equal(received, sent, strict=True)
            assert received.flags.writeable


@linux_only
def test_segments_are_recycled():
    with no_leaks(), ProcessPool(filled, 1, "fill") as pool:
        before = shared_segments()
        for value in range(50):
            assert run(pool, value)[-1] == value
        assert shared_segments() - before == 1


@linux_only
def test_segments_stay_few_when_every_size_is_new():
    with ProcessPool(filled, 1, "fill") as pool:
        before = shared_segments()
        for step in range(30):
            assert run(pool, step, int(20_000 * 1.15**step))[-1] == step
        assert shared_segments() - before <= 2


def test_a_view_keeps_its_batch_from_being_overwritten():
    with ProcessPool(filled, 1, "fill") as pool:
        kept = run(pool, 7)[10:20][::2]
        for value in range(20):
            run(pool, value)
    assert kept.tolist() == [7] * 5


def test_kept_batches_cost_no_descriptors():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 64, hard))
    try:
        with ProcessPool(partial(filled, size=17_000), 1, "fill") as pool:
            before = psutil.Process().num_fds()
            kept = [run(pool, value) for value in range(4 * link.MAX_SEGMENTS)]
            assert psutil.Process().num_fds() == before
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert all((batch == value).all() for value, batch in enumerate(kept))


@pytest.mark.parametrize("size", [10_000, 500_000])
def test_a_backlog_in_both_directions_does_not_deadlock(size):
    with ProcessPool(np.negative, 1, "negate") as pool:
        count = 10_000_000 // size
        tickets = [pool.submit(filled(value, size), worker=0) for value in range(count)]
        assert [pool.result(ticket, 60)[-1] for ticket in tickets] == list(range(0, -count, -1))


def test_full_shared_memory_warns_once_and_uses_the_socket(monkeypatch):
    monkeypatch.setattr(segments, "create", no_space)
    table = filled(1, 2_000_000)
    with pytest.warns(RuntimeWarning, match="bytes needed.*No space") as caught:
        pool = ProcessPool(partial(without_shared_memory, np.add, table), 1, "add")
        tickets = [pool.submit(filled(value, 2_000_000)) for value in range(3)]
        assert [pool.result(ticket, 60)[-1] for ticket in tickets] == [1, 2, 3]
    assert len(caught) == 1


def test_a_death_halfway_through_a_batch_is_an_error():
    with no_leaks():
        pool = ProcessPool(partial(without_shared_memory, filled), 1, "fill")
        ticket = pool.submit(1, 10_000_000)  # far more than the socket holds
        assert select.select([pool._workers[0].link.socket], [], [], 60)[0]
        os.kill(pool.pids[0], signal.SIGKILL)
        with pytest.raises(WorkerError, match="SIGKILL"):
            pool.result(ticket, 60)


@linux_only
def test_captured_arrays_are_shared_but_writes_stay_private():
    table = np.ones(100_000_000, np.uint8)

    def total(write):
        table[0] += write
        return int(table.sum())

    with ProcessPool(total, 2, "sum") as pool:
        totals = [pool.result(pool.submit(write, worker=at)) for at, write in enumerate([5, 0])]
        assert totals == [table.size + 5, table.size]
        for pid in pool.pids:
            assert psutil.Process(pid).memory_full_info().uss < table.nbytes / 2
    assert table[0] == 1


def test_a_mapped_file_is_opened_again_and_not_copied(tmp_path):
    np.save(tmp_path / "rows.npy", np.zeros((100, 50)))
    view = np.load(tmp_path / "rows.npy", mmap_mode="r")[90:10:-2, 3]
    with ProcessPool(view.tolist, 1, "read") as pool:
        np.load(tmp_path / "rows.npy", mmap_mode="r+")[:] = np.arange(5000).reshape(100, 50)
        assert run(pool) == list(range(4503, 503, -100))


@linux_only
def test_a_segment_is_in_memory_even_where_python_lacks_the_call(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    descriptor = segments.create(4096)
    try:
        assert os.readlink(f"/proc/self/fd/{descriptor}").startswith("/memfd:feedline")
        assert not os.get_inheritable(descriptor)
    finally:
        os.close(descriptor)
