import multiprocessing
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter_ns

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from feedline.executor.native.launch import Launch
from feedline.executor.native.link import NativeTape
from feedline.executor.native.runtime import gil, threads
from feedline.executor.native.runtime.sharing import LINE, Pool, Seat
from feedline.executor.tape.tables import HostTable
from tests.commands import run
from tests.executor.native.support import NativeHost
from tests.executor.native.test_loops import normal, totals
from tests.executor.tape.kernels import check_replay, record

forks = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


def plain_host():
    return NativeHost(kind=NativeTape)


def as_bytes(arrays):
    return [array.tobytes() for array in arrays]


def in_child(work):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=lambda: theirs.send(work()))
    child.start()
    theirs.close()
    result = ours.recv()
    child.join()
    return result


def test_the_bits_depend_on_neither_the_threads_nor_their_timing(monkeypatch):
    x = normal(700, 900)
    recording = record(plain_host(), totals, x)
    with threadpool_limits(1):
        alone = as_bytes(recording.run([x]))
    monkeypatch.setattr(threads, "allowed_threads", lambda: 5)
    with ThreadPoolExecutor(3) as callers:
        for results in callers.map(lambda _: as_bytes(recording.run([x])), range(90)):
            assert results == alone


def test_the_caller_finishes_alone_when_a_helper_never_comes(monkeypatch):
    monkeypatch.setattr(threads.helpers(), "ready", lambda: 20)  # seats with nobody in them
    host, x = plain_host(), normal(700, 900)
    check_replay(record(host, totals, x), host, totals, x, tolerance=2e-5)


def test_helpers_go_to_sleep(monkeypatch):
    monkeypatch.setattr(threads, "allowed_threads", lambda: 2)
    x = normal(700, 900)
    record(plain_host(), totals, x).run([x])
    while not threads.helpers()._words[Pool.SEATS + LINE + Seat.ASLEEP]:
        os.sched_yield()  # the test's timeout ends this if they spin for ever


def test_threadpoolctl_and_the_environment_limit_the_threads(tmp_path, monkeypatch):
    with threadpool_limits(1):
        assert threads.helpers().ready() == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    script = f"from {threads.__name__} import helpers; print(helpers().ready())"
    assert run(sys.executable, "-c", script, cwd=tmp_path).strip() == "1"


@pytest.mark.parametrize(
    ("groups", "files", "quotas"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, [2]),
        ("0::/", {"cpu.max": "max 100000"}, []),
        ("0::/a/b", {"a/b/cpu.max": "400000 100000", "a/cpu.max": "5000 100000"}, [4, 1]),
        (
            "5:memory:/x\n4:cpu,cpuacct:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "300000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            [3],
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ],
)
def test_a_containers_quota_is_found(tmp_path, groups, files, quotas):
    files = {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{k}": v for k, v in files.items()}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(threads.cpu_quotas(tmp_path)) == quotas


def test_other_threads_run_during_a_loop():
    def kernel(machine, table, flag, seen):
        for _ in machine.steps(table):
            seen += flag
        return []

    flag, seen = np.zeros(1), np.zeros(1)
    recording = record(
        host := plain_host(), kernel, HostTable(np.zeros((2, 1), int)), flag, seen, varying=(0,)
    )
    assert all(isinstance(step, Launch) for step in host.steps)

    def toggle():
        while not done.is_set():
            flag[0] = 1 - flag[0]

    done, rounds = threading.Event(), 500_000
    thread = threading.Thread(target=toggle)
    thread.start()
    try:
        while seen[0] % rounds == 0:  # as it would for ever, if the flag kept its value in a run
            recording.run([HostTable(np.zeros((rounds, 1), int)), flag, seen])
    finally:
        done.set()
        thread.join()


def draws(machine, x):
    return [machine.uniform(x.shape) * x, machine.uniform(x.shape) * x]


def test_draws_are_uniform_and_independent():
    x = np.ones((500, 401), np.float32)
    recording = record(plain_host(), draws, x)
    series = [array.ravel() for _ in range(2) for array in recording.run([x])]
    series += [np.roll(series[0], shift) for shift in (1, 8, 401)]
    bound = 6 / np.sqrt(x.size)
    assert abs(np.corrcoef(series) - np.eye(len(series))).max() < bound
    assert 0 <= series[0].min() <= series[0].max() < 1
    assert abs(np.sort(series[0]) - np.linspace(0, 1, x.size)).max() < bound


@forks
def test_a_forked_child_has_helpers_and_draws_of_its_own():
    x = np.ones((500, 401), np.float32)
    recording = record(plain_host(), draws, x)
    recording.run([x])

    def work():
        return recording.run([x])[0].tobytes()

    assert len({in_child(work), in_child(work), work()}) == 3


@pytest.mark.parametrize("bad", [5000, -5001, 2**62, -(2**63)])
@pytest.mark.parametrize("at", [0, -1])
def test_a_bad_index_is_an_error_and_the_next_run_works(bad, at):
    def gather(machine, x, ids):
        return [x.take(ids, 0)]

    def scatter(machine, x, ids):
        machine.xp.add.at(out := machine.xp.zeros_like(x), ids, x)
        return [out]

    host, x, ids = NativeHost(), normal(5000, 130), np.arange(5000)
    wrong = ids.copy()
    wrong[at] = bad
    for kernel in (gather, scatter):
        recording = record(host, kernel, x, ids)
        with pytest.raises(Exception, match=f"index {bad} is out of bounds .* size 5000"):
            recording.run([x, wrong])
        check_replay(recording, host, kernel, x, ids)


def test_the_switch_interval_is_short_only_during_runs_that_follow_a_wait(monkeypatch):
    monkeypatch.setattr(gil, "_interval", gil._Interval())
    usual = sys.getswitchinterval()

    def interval_during_a_run(waited_ns):
        return gil.call_released(
            sys.getswitchinterval, lambda: perf_counter_ns() - waited_ns, 10**6
        )

    assert interval_during_a_run(-(10**9)) == interval_during_a_run(10**6) == usual
    assert min(interval_during_a_run(0) for _ in range(5)) < usual / 10
    assert sys.getswitchinterval() == usual


def test_python_exits_cleanly_while_a_daemon_thread_is_in_a_run(tmp_path):
    script = """if True:
        import threading
        import numpy as np
        from feedline.executor.cpu.device import HOST
        from feedline.executor.tape.recorder import Recorder

        recorder, x = Recorder(HOST), np.ones((3000, 3000), "float32")
        y = recorder.input(x)
        for _ in range(20):
            y = y - y.mean()
        recording, running = recorder.finish([y.max()]), threading.Event()

        def work():
            while recording.run([x]):
                running.set()

        threading.Thread(target=work, daemon=True).start()
        print(running.wait())
    """
    assert run(sys.executable, "-c", script, cwd=tmp_path) == "True\n"


def test_asking_for_the_thread_limit_keeps_the_gil():
    threads.allowed_threads()
    go, ran, usual = threading.Event(), [], sys.getswitchinterval()
    rival = threading.Thread(target=lambda: ran.append(go.wait()))
    sys.setswitchinterval(60)
    try:
        rival.start()
        go.set()
        for _ in range(20_000):
            threads.allowed_threads()
        assert not ran
    finally:
        sys.setswitchinterval(usual)
        rival.join()
