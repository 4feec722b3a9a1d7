import os
import random
import signal
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import psutil
import pytest

from feedline import AUTOTUNE, Pipeline
from tests.leaks import eventually, no_leaks, resources
from tests.reader.pipeline.helpers import opaque, resumed

PROCESSES = {"num_parallel_calls": 2, "backend": "process"}


@pytest.fixture
def gate():
    event = threading.Event()
    yield event
    event.set()


def held_at(number, gate):
    def hold(x):
        assert x != number or gate.wait(30)
        return x

    return hold


@pytest.mark.parametrize("source", [Pipeline.range, opaque])
@pytest.mark.parametrize("options", [{"num_parallel_calls": 4}, PROCESSES])
def test_each_element_comes_once_and_in_order(source, options):
    assert list(source(5000).map(abs, **options)) == list(range(5000))


def test_interleave_on_processes_equals_sequential_and_resumes():
    def build(**options):
        return Pipeline.range(7).interleave(lambda n: opaque(600 * n).shuffle(3, 0), 3, **options)

    expected, pipeline = list(build()), build(**PROCESSES)
    iterator = iter(pipeline)
    seen = [next(iterator) for _ in range(5000)]
    iterator.close()
    assert [*seen, *resumed(pipeline, iterator.get_state())] == expected


def test_calls_overlap():
    everyone = threading.Barrier(3, timeout=10)
    assert sorted(Pipeline.range(3).map(lambda _: everyone.wait(), 3)) == [0, 1, 2]
    lanes = Pipeline.range(3).interleave(lambda _: Pipeline.from_tensors(everyone.wait()), 3, 1, 3)
    assert sorted(lanes) == [0, 1, 2]


def test_unordered_results_overtake_a_slow_one_and_still_resume(gate):
    pipeline = Pipeline.range(40).map(held_at(0, gate), 2, deterministic=False)
    iterator = iter(pipeline)
    assert [next(iterator) for _ in range(20)] == list(range(1, 21))
    gate.set()
    assert sorted(resumed(pipeline, iterator.get_state())) == [0, *range(21, 40)]


def test_unordered_lanes_overtake_a_slow_one(gate):
    hold = held_at(0, gate)
    iterator = iter(Pipeline.range(3).interleave(lambda n: opaque(hold(n) + 1), 2, 1, 2, False))
    assert [next(iterator) for _ in range(5)] == [0, 1, 0, 1, 2]
    gate.set()
    assert list(iterator) == [0]


def test_a_result_does_not_wait_for_more_input(gate):
    iterator = iter(opaque(500).map(held_at(499, gate)).map(abs, 2, timeout=10))
    assert [next(iterator) for _ in range(499)] == list(range(499))


@pytest.mark.parametrize(
    "guard", [lambda p, f: p.map(f, timeout=0.2), lambda p, f: p.map(f).prefetch(1, timeout=0.2)]
)
def test_a_stall_times_out_by_name_and_loses_nothing(guard, gate):
    iterator = iter(guard(Pipeline.range(3), held_at(1, gate)))
    assert next(iterator) == 0
    with pytest.raises(TimeoutError, match=r"map\(hold\)"):
        next(iterator)
    gate.set()
    assert list(iterator) == [1, 2]


@pytest.mark.parametrize("stage", ["map(stall, 2).prefetch(1)", "map(stall, 1, backend='process')"])
def test_ctrl_c_and_exit_do_not_wait_for_a_stuck_function(stage):
    script = f"""
import time
from feedline import Pipeline
def stall(_):
    print("stuck", flush=True)
    time.sleep(1000)
try:
    list(Pipeline.range(1).{stage})
except KeyboardInterrupt:
    pass
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        assert process.stdout.readline() == "stuck\n"
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30) == ("", "")
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda _: os.kill(os.getpid(), signal.SIGKILL), "SIGKILL"),
        (lambda _: os._exit(7), "worker.* 7"),
        (lambda _: lambda: 0, "element 0.*'function'"),
    ],
)
def test_a_dead_worker_or_an_unpicklable_result_is_named(function, message):
    pipeline = Pipeline.range(4).map(function, **PROCESSES).ignore_errors()
    with no_leaks(), pytest.raises(RuntimeError, match=message):
        list(pipeline)


def test_workers_persist_see_changes_and_end_with_the_pipeline():
    setting = [1]
    with no_leaks():
        pipeline = Pipeline.range(6).map(lambda _: (os.getpid(), setting[0]), **PROCESSES)
        assert {value for _, value in pipeline} == {1}
        workers = psutil.Process().children()
        next(iter(pipeline))
        setting[0] = 2
        assert set(pipeline) <= {(worker.pid, 2) for worker in workers}
        del pipeline


def test_workers_draw_different_global_random_numbers():
    draws = list(Pipeline.range(6).map(lambda _: (random.random(), np.random.rand()), **PROCESSES))
    assert len(set(np.ravel(draws))) == 12


def test_workers_are_not_sent_the_index():
    def private_bytes(paths):
        pipeline = Pipeline.from_tensor_slices(paths).shuffle(len(paths)).take(2000)
        return list(
            pipeline.map(lambda _: psutil.Process().memory_info().rss, 1, backend="process")
        )

    paths = [f"photos/{number:080}.jpg" for number in range(400_000)]
    growth = private_bytes(paths)[-1] - private_bytes(paths[:2000])[-1]
    assert growth < 0.1 * sum(map(sys.getsizeof, paths))


def test_abandoned_iterators_leave_nothing_behind():
    with no_leaks():
        lanes = opaque(99).interleave(lambda _: opaque(999), 2, num_parallel_calls=2)
        pipeline = lanes.map(abs, 2).enumerate().batch(2).prefetch(2)
        threads = resources()["threads"]
        for _ in range(200):
            next(iter(pipeline))
        assert eventually(lambda: resources()["threads"] <= threads)


@pytest.mark.parametrize(
    ("read_ahead", "limit"),
    [
        (lambda p: p.prefetch(3), 3),
        (lambda p: p.prefetch(AUTOTUNE, memory_budget=5000), 5),
        (lambda p: p.map(np.sum, 2), 7),
    ],
)
def test_read_ahead_stops_at_its_capacity(read_ahead, limit):
    made, too_many = [], threading.Event()

    def endless():
        while True:
            made.append(1)
            if len(made) > limit + 2:  # the one delivered, and one that waits for room
                too_many.set()
            yield np.zeros(1000, "uint8")

    with iter(read_ahead(Pipeline.from_generator(endless))) as iterator:
        next(iterator)
        assert eventually(lambda: len(made) >= min(limit, 3))
        assert not too_many.wait(0.2)


def test_memory_is_flat_over_many_shuffled_epochs():
    pipeline = Pipeline.range(20_000).shuffle(20_000).batch(500).map(np.sum, AUTOTUNE).prefetch()
    held = []
    tracemalloc.start()
    try:
        for _ in range(25):
            assert sum(pipeline) == 19_999 * 10_000
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert min(held[-5:]) - min(held[:5]) < 160_000  # one epoch's order
