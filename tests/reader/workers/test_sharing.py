"""What a function shares with its workers, and what kept workers notice of their parent."""

import importlib
import multiprocessing
import os
import sys
from multiprocessing.shared_memory import SharedMemory

import numpy as np
import psutil
import pytest

from feedline import DataLoader, Pipeline
from feedline.reader.workers import ProcessPool, idle
from tests.leaks import eventually, no_leaks
from tests.reader.loader.datasets import Mapped, lists

CONTEXTS = {method: multiprocessing.get_context(method) for method in ("fork", "spawn")}
contexts = pytest.mark.parametrize("context", CONTEXTS.values(), ids=CONTEXTS)


@pytest.fixture(scope="module")
def pool():
    with ProcessPool(abs, 2, "the test pool") as shared:
        yield shared


def on_both(pool, function):
    pool.load(function)
    return [pool.result(ticket, 60) for ticket in [pool.submit(worker=at) for at in range(2)]]


@contexts
def test_a_values_lock_keeps_workers_and_parent_apart(pool, context):
    count = context.Value("i", 0)

    def add():
        for _ in range(100):
            with count.get_lock():
                count.value += 1

    pool.load(add)
    tickets = [pool.submit(worker=at) for at in range(2)]
    add()
    for ticket in tickets:
        pool.result(ticket, 60)
    assert count.value == 300


@contexts
def test_events_barriers_and_queues_work(pool, context):
    event, barrier, queue = context.Event(), context.Barrier(2), context.Queue()

    def meet():
        queue.put(barrier.wait(60))
        return event.wait(60)

    pool.load(meet)
    tickets = [pool.submit(worker=at) for at in range(2)]
    assert sorted(queue.get(timeout=60) for _ in tickets) == [0, 1]
    event.set()
    assert [pool.result(ticket, 60) for ticket in tickets] == [True, True]


def test_a_held_lock_refuses_and_a_free_one_cannot_be_released(pool):
    lock = multiprocessing.get_context("fork").Lock()
    with lock:
        assert on_both(pool, lambda: lock.acquire(False) or lock.acquire(timeout=0.01)) == [0, 0]
    with pytest.raises(ValueError, match="released too many times"):
        on_both(pool, lambda: lock.release())


def test_a_worker_that_dies_gives_its_lock_back_and_leaves_no_thread():
    lock = multiprocessing.get_context("fork").Lock()
    with no_leaks(), ProcessPool(lambda: lock.acquire(), 1, "holder") as pool:
        assert pool.result(pool.submit(), 60)
    assert lock.acquire(timeout=60)


def test_manager_proxies_work(pool):
    with multiprocessing.get_context("spawn").Manager() as manager:
        seen, lock = manager.dict(), manager.Lock()

        def note():
            with lock:
                seen[os.getpid()] = True

        on_both(pool, note)
        assert sorted(seen.keys()) == sorted(pool.pids)
        on_both(pool, int)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_an_array_that_views_shared_memory_stays_a_view(pool):
    cache = multiprocessing.Array("d", 8)
    view, private = np.frombuffer(cache.get_obj())[::-2], np.frombuffer(bytearray(8))

    def write():
        view[1] = private[0] = cache[0] = 5

    on_both(pool, write)
    assert (cache[:], private[0]) == ([5, 0, 0, 0, 0, 5, 0, 0], 0)


def test_named_shared_memory_outlives_a_worker_that_opened_it():
    block = SharedMemory(create=True, size=8)
    try:
        with ProcessPool(lambda: block.buf.__setitem__(0, 7), 1, "writer") as pool:
            pool.result(pool.submit(), 60)
            assert not psutil.Process(pool.pids[0]).children()  # such as a tracker of its own
        again = SharedMemory(block.name)
        assert again.buf[0] == 7
        again.close()
    finally:
        block.close()
        block.unlink()


def test_loading_again_and_again_costs_no_descriptors(pool):
    value = multiprocessing.get_context("fork").Value("i", 4)
    worker = psutil.Process(pool.pids[0])
    on_both(pool, lambda: value.value)
    before = worker.num_fds(), psutil.Process().num_fds()
    for _ in range(30):
        assert on_both(pool, lambda: value.value) == [4, 4]
    on_both(pool, lambda: __import__("gc").collect())
    assert worker.num_fds() <= before[0]
    assert eventually(lambda: psutil.Process().num_fds() <= before[1])


def test_shared_tensors_stay_shared_and_a_worker_with_torch_is_kept(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(idle, "LINGER_SECONDS", 0)
    shared = torch.zeros(4, dtype=torch.bfloat16).share_memory_()
    epoch, private = shared[2:], torch.zeros(1)

    def sample(_):
        shared[0] += 1
        private[0] += 1
        return [os.getpid(), int(epoch[0]), epoch.is_shared()]

    loader = DataLoader(Mapped(1, sample), None, num_workers=1)
    [[pid, *first]] = loader
    epoch[0] = 3
    assert (first, list(loader)) == ([0, True], [[pid, 3, True]])
    assert (shared[0], private[0], private.is_shared()) == (2, 0, False)


@pytest.mark.parametrize(
    "build",
    [
        lambda function: DataLoader(Mapped(1, function), num_workers=1),
        lambda function: Pipeline.range(1).map(function, 1, backend="process").batch(1),
    ],
)
def test_kept_workers_see_a_reloaded_module(build, tmp_path, monkeypatch):
    monkeypatch.setattr(idle, "LINGER_SECONDS", 60)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited.py").write_text("def answer(): return 1")
    module = importlib.import_module("edited")
    try:
        source = build(lambda _: module.answer())
        assert lists(source) == [[1]]
        (tmp_path / "edited.py").write_text("def answer(): return 200")
        importlib.reload(module)
        assert lists(source) == [[200]]
    finally:
        del sys.modules["edited"]


def test_kept_workers_follow_the_environment_and_the_working_folder(pool, tmp_path, monkeypatch):
    monkeypatch.setenv("SPLIT", "test")
    monkeypatch.chdir(tmp_path)
    assert on_both(pool, lambda: (os.getenv("SPLIT"), os.getcwd()))[0] == ("test", os.getcwd())
    monkeypatch.delenv("SPLIT")
    assert on_both(pool, lambda: os.getenv("SPLIT")) == [None, None]
