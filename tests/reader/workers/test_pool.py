import collections
import ctypes
import os
import random
import signal
import sys
import threading
import time
import types
from functools import partial

import numpy as np
import pytest

from feedline.reader import ranks
from feedline.reader.workers import ProcessPool, StallError, WorkerError
from tests.leaks import eventually, no_leaks

HELD = threading.Lock()


def new_pool(size=1):
    return ProcessPool(lambda function, *args: function(*args), size, "the test pool")


@pytest.fixture(scope="module")
def pool():
    with new_pool(2) as shared:
        yield shared


def call(pool, function, *args, worker=0):
    return pool.result(pool.submit(function, *args, worker=worker), 60, "item 3")


def fail(error):
    raise error


def test_results_can_be_taken_in_any_order(pool):
    offset = 100
    tickets = [pool.submit(lambda x: x + offset, n) for n in range(20)]
    assert [pool.result(ticket) for ticket in reversed(tickets)] == list(range(119, 99, -1))


def test_tasks_go_to_the_chosen_or_the_least_busy_worker():
    with new_pool(2) as pool:
        assert [call(pool, os.getpid, worker=at) for at in (0, 1)] == pool.pids
        stuck = pool.submit(time.sleep, 600, worker=0)
        free = pool.submit(os.getpid)
        assert pool.wait([stuck, free], 60) == free
        assert pool.result(free) == pool.pids[1]


def test_several_threads_share_a_pool(pool):
    results = {}

    def work(key):
        results[key] = [pool.result(pool.submit(abs, -n), 60) for n in range(key, key + 20)]

    threads = [threading.Thread(target=work, args=[key]) for key in (0, 100, 200)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {key: list(range(key, key + 20)) for key in (0, 100, 200)}


def test_local_classes_come_back_as_the_parents_own(pool):
    Point = collections.namedtuple("Point", "x y")

    class Box:
        def size(self):
            return 1

    method = Box.size
    point, box = call(pool, lambda: (Point(1, 2), Box()))
    assert type(point) is Point
    assert type(box) is Box
    assert Box.size is method


def test_an_error_keeps_its_type_cause_and_traceback(pool):
    def parse():
        try:
            return {}["width"]
        except KeyError as error:
            raise ValueError("bad header") from error

    with pytest.raises(ValueError, match="bad header") as caught:
        call(pool, parse)
    assert isinstance(caught.value.__cause__, KeyError)
    note = caught.value.__notes__[-1]
    assert "item 3 in worker 0" in note
    assert __file__ in note
    assert 'raise ValueError("bad header")' in note
    assert call(pool, abs, -1) == 1


def test_an_error_with_its_own_constructor_keeps_type_and_message(pool):
    class BadRow(Exception):
        def __init__(self, row):
            super().__init__(f"row {row} is bad")
            self.row = row

    with pytest.raises(BadRow) as caught:
        call(pool, lambda: fail(BadRow(7)))
    assert (str(caught.value), caught.value.row) == ("row 7 is bad", 7)


@pytest.mark.parametrize("kind", [StopIteration, SystemExit])
def test_an_error_cannot_pose_as_the_end(pool, kind):
    with pytest.raises(RuntimeError) as caught:
        call(pool, fail, kind())
    assert isinstance(caught.value.__cause__, kind)


def test_an_unpicklable_result_names_the_item_and_type(pool):
    with pytest.raises(WorkerError, match=r"item 3.*'function'"):
        call(pool, lambda: {"image": 1, "extra": [lambda: 0]})


def test_an_unpicklable_error_keeps_its_text(pool):
    with pytest.raises(WorkerError, match=r"item 3.*ValueError: \('locked'") as caught:
        call(pool, lambda: fail(ValueError("locked", threading.Lock())))
    assert "in fail" in caught.value.__notes__[-1]


def test_an_unpicklable_function_is_refused_cleanly():
    lock = threading.Lock()
    with no_leaks(), pytest.raises(WorkerError, match=r"cannot send.*lock"):
        ProcessPool(lambda: lock.locked(), 2, "map")


def test_a_function_that_cannot_load_fails_its_tasks(monkeypatch):
    module = types.ModuleType("only_in_the_parent")
    exec("def one(): return 1", vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    with ProcessPool(module.one, 1, "map") as pool, pytest.raises(ImportError, match="importable"):
        pool.result(pool.submit())


@pytest.mark.parametrize(
    ("death", "message"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "SIGKILL"),
        (lambda: ctypes.string_at(0), "SIGSEGV"),
        (lambda: os._exit(3), "code 3"),
    ],
)
def test_a_dead_worker_is_named_after_its_earlier_results(death, message):
    with no_leaks():
        pool = new_pool(2)
        earlier, fatal = pool.submit(abs, -1, worker=1), pool.submit(death, worker=1)
        assert pool.result(earlier) == 1
        with pytest.raises(RuntimeError, match=rf"worker 1 \(pid \d+\).*{message}"):
            pool.result(fatal)


def test_a_death_is_noticed_while_waiting_for_another_worker():
    with new_pool(2) as pool, pytest.raises(WorkerError, match="worker 1"):
        pool.submit(os._exit, 1, worker=1)
        call(pool, time.sleep, 600)


def test_a_death_is_noticed_though_the_workers_child_holds_its_socket(tmp_path):
    def fork_and_die():
        if os.fork() == 0:
            deadline = time.monotonic() + 60
            while not (tmp_path / "done").exists() and time.monotonic() < deadline:
                time.sleep(0.02)
        os._exit(5)

    with new_pool() as pool, pytest.raises(WorkerError, match="code 5"):
        pool.result(pool.submit(fork_and_die), 30)
    (tmp_path / "done").touch()


def test_a_timeout_shows_the_workers_stack_and_loses_nothing(pool, tmp_path):
    def wait_for_permission():
        (tmp_path / "started").touch()
        while not (tmp_path / "go").exists():
            time.sleep(0.01)
        return "done"

    ticket = pool.submit(wait_for_permission, worker=0)
    assert eventually((tmp_path / "started").exists)
    with pytest.raises(StallError, match=r"(?s)the test pool.*wait_for_permission") as caught:
        pool.result(ticket, timeout=0.1)
    assert isinstance(caught.value, TimeoutError)
    assert isinstance(caught.value, RuntimeError)
    (tmp_path / "go").touch()
    assert pool.result(ticket) == "done"


def test_start_up_does_not_count_towards_a_timeout():
    class SlowToLoad:
        def __reduce__(self):
            return time.sleep, (1,)

    with ProcessPool(partial(isinstance, SlowToLoad()), 1, "map") as pool:
        assert pool.result(pool.submit(type(None)), timeout=0.8)


def test_closing_from_another_thread_ends_a_wait():
    with no_leaks():
        pool = new_pool()
        threading.Timer(0.05, pool.close).start()
        with pytest.raises(WorkerError, match="shut down"):
            call(pool, time.sleep, 600)


def test_dropping_a_busy_pool_is_clean():
    with no_leaks():
        pool = new_pool(2)
        pool.submit(time.sleep, 600)
        del pool


def test_workers_have_distinct_random_streams(pool):
    def draw():
        return random.random(), np.random.random()

    assert len({*call(pool, draw, worker=0), *call(pool, draw, worker=1)}) == 4


def lock_is_held():
    return HELD.locked()


def test_a_worker_starts_fresh_but_with_the_parents_settings(monkeypatch, tmp_path):
    (tmp_path / "users_module.py").write_text("ANSWER = 42")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PMI_RANK", "3")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "8")
    monkeypatch.setattr(ranks, "_group", ranks.Ranks(1, 2, 1))
    monkeypatch.chdir(tmp_path)
    with HELD, new_pool() as pool:
        assert not call(pool, lock_is_held)
        assert call(pool, lambda: __import__("users_module").ANSWER) == 42
        assert call(pool, os.getenv, "PMI_RANK") is None
        assert call(pool, os.getenv, "OPENBLAS_NUM_THREADS") == "1"
        assert call(pool, ranks.current) == (1, 2, 1)
        assert tmp_path.samefile(call(pool, os.getcwd))
