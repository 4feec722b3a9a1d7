import random
import threading
from collections import Counter

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from feedline.executor.cpu import link, lowering, schedule, splitting
from feedline.executor.cpu.device import HOST
from feedline.executor.cpu.lanes import Lanes, lane_count
from tests.executor.tape.kernels import check_against_numpy, random_kernel


@pytest.fixture
def everything_is_large(monkeypatch):
    monkeypatch.setattr(link, "_MIN_SHARED_STEP", 0)
    monkeypatch.setattr(splitting, "_MIN_PIECE", 0.01)
    monkeypatch.setattr(schedule, "_TINY", 0)
    monkeypatch.setattr(lowering, "_WORTHWHILE", 0)
    monkeypatch.setattr(lowering, "_MIN_RUN", 2)


class Interleaved:
    """Lanes on one thread, each running as far ahead of the others as its waits allow."""

    choose = random.Random(0)

    def signal(self, lane, to):
        return "signal", (lane, to)

    def wait(self, lane, on):
        return "wait", (on, lane)

    def run(self, lanes):
        left, sent = [list(tasks) for tasks in lanes], Counter()

        def can_go(tasks):
            return tasks and (callable(tasks[0]) or tasks[0][0] == "signal" or sent[tasks[0][1]])

        while ready := list(filter(can_go, left)):
            tasks = self.choose.choice(ready)
            while can_go(tasks):
                if callable(task := tasks.pop(0)):
                    task()
                else:
                    sent[task[1]] += 1 if task[0] == "signal" else -1
        assert not any(left), "deadlock"
        assert not any(sent.values()), "a signal would be left for the next step"


@pytest.mark.parametrize("count", [2, 3, 5])
def test_any_interleaving_that_the_waits_allow_is_right(everything_is_large, monkeypatch, count):
    monkeypatch.setattr(link, "lane_count", lambda: count)
    monkeypatch.setattr(link, "Lanes", lambda count: Interleaved())
    for seed in range(60):
        check_against_numpy(random_kernel(seed), HOST)


def test_that_check_notices_missing_waits(everything_is_large, monkeypatch):
    monkeypatch.setattr(link, "lane_count", lambda: 2)
    monkeypatch.setattr(link, "Lanes", lambda count: Interleaved())
    monkeypatch.setattr(schedule._Footprints, "conflicts", lambda self, task: {})
    with pytest.raises(AssertionError, match="Not equal"):
        for seed in range(10):
            check_against_numpy(random_kernel(seed), HOST)


def test_real_threads_give_the_same(everything_is_large, monkeypatch):
    monkeypatch.setattr(link, "lane_count", lambda: 3)
    for seed in range(20):
        check_against_numpy(random_kernel(seed), HOST)


@pytest.mark.parametrize("failing", [0, 1])
@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_failure_stops_every_lane_and_leaves_them_usable(failing, error):
    if error is KeyboardInterrupt:
        failing = 0  # signals reach only the main thread
    lanes, ran, errors = Lanes(2), [], [error()]

    def fail_once():
        if errors:
            raise errors.pop()

    other = 1 - failing
    tasks = [[], []]
    tasks[failing] += [fail_once, lambda: ran.append("first"), lanes.signal(failing, other)]
    tasks[other] += [lanes.wait(other, failing), lambda: ran.append("second")]
    with pytest.raises(error):
        lanes.run(tasks)
    assert ran == []
    lanes.run(tasks)
    assert ran == ["first", "second"]


def test_lanes_take_over_the_threads_of_blas_only_while_they_run():
    def allowed():
        return {pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"]}

    lanes, seen = Lanes(2), []
    tasks = [[], [lambda: seen.append((allowed(), threading.current_thread().name))]]
    with threadpool_limits(2):
        lanes.run(tasks)
        assert (seen, allowed()) == ([({1}, "feedline lane 1")], {2})
    with threadpool_limits(1):
        assert lane_count() == 1
