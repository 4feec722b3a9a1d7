"""Nothing that a source or a script does makes a reader hang, leak or lose a batch."""

import errno
import itertools
import os
import signal
import subprocess
import sys
import textwrap
import threading
import traceback
import warnings

import numpy as np
import psutil
import pytest

from feedline import fluid
from feedline.reader.workers import segments
from tests.api.paddle.fluid.readers.programs import Echo, numbers
from tests.leaks import eventually, no_leaks

on_thread_and_process = pytest.mark.parametrize("use_multiprocess", [False, True])


def three_then(action):
    def source():
        yield from numbers(3)()
        action()
        yield [[3]]

    return source


def break_down():
    raise ValueError("disk on fire")


def wait_for_ever():
    threading.Event().wait()


@on_thread_and_process
def test_a_source_error_follows_the_good_batches_and_a_reset_cures_it(places, use_multiprocess):
    echo = Echo(three_then(break_down), places=places[:1], use_multiprocess=use_multiprocess)
    with no_leaks():
        echo.reader.start()
        assert echo.rest(ValueError, "disk on fire") == [0, 1, 2]
        with pytest.raises(ValueError) as again:
            echo.step()
    assert "break_down" in "".join(traceback.format_exception(again.value))
    echo.reader.reset()
    echo.reader.decorate_tensor_provider(numbers(2))
    assert echo.epoch() == [0, 1]


def raise_eof():
    raise fluid.core.EOFException


@on_thread_and_process
@pytest.mark.parametrize("action", [sys.exit, lambda: next(iter(())), raise_eof])
def test_an_exit_or_a_stray_end_is_not_the_end_of_the_data(action, use_multiprocess):
    echo = Echo(three_then(action), use_multiprocess=use_multiprocess)
    echo.reader.start()
    assert echo.rest(RuntimeError) == [0, 1, 2]


@pytest.mark.parametrize(
    ("death", "named"),
    [(lambda: os._exit(7), "code 7"), (lambda: os.kill(os.getpid(), signal.SIGKILL), "SIGKILL")],
)
def test_a_dead_worker_is_named(death, named):
    echo = Echo(three_then(death), use_multiprocess=True)
    with no_leaks():
        echo.reader.start()
        assert echo.rest(RuntimeError, named) == [0, 1, 2]


@on_thread_and_process
def test_a_bad_sample_is_named(use_multiprocess):
    echo = Echo(name="digits", use_multiprocess=use_multiprocess)
    echo.reader.decorate_paddle_reader([[(1,)], [(2,), (float("nan"),)]])
    echo.reader.start()
    assert echo.rest(ValueError, "'digits', batch 1, sample 1: slot 'x'.*NaN") == [1]


@on_thread_and_process
def test_a_fraction_warns_once_for_all_epochs(use_multiprocess):
    echo = Echo([[[1.5]], [[2.5]]], use_multiprocess=use_multiprocess)
    with pytest.warns(UserWarning, match="cut to a whole number") as caught:
        assert echo.epoch() == echo.epoch() == [1, 2]
    assert len(caught) == 1


def test_full_shared_memory_costs_a_warning_and_no_batch():
    def crowded_out():
        def refuse(size):
            raise OSError(errno.ENOSPC, "No space left on device")

        segments.create = refuse
        return ([np.full((200_000, 1), i)] for i in range(3))

    with pytest.warns(RuntimeWarning, match="shared memory") as caught:
        seen = Echo(crowded_out, use_multiprocess=True).epoch()
    assert len(caught) == 1
    assert seen == [i for i in range(3) for _ in range(200_000)]


def test_a_timeout_shows_the_stall_and_loses_nothing(places):
    entered, release = threading.Event(), threading.Event()

    def slow_disk():
        entered.set()
        release.wait()

    echo = Echo(three_then(slow_disk), 4, places, timeout=0.05)
    echo.reader.start()
    assert entered.wait(10)
    assert echo.rest(TimeoutError, "slow_disk") == [0, 1]
    echo.reader.feed_reader.timeout = None
    release.set()
    assert echo.rest() == [2, 3]


def test_a_timeout_sees_into_the_worker_and_a_reset_ends_it():
    echo = Echo(three_then(wait_for_ever), use_multiprocess=True)
    with no_leaks():
        echo.reader.start()
        assert [echo.step() for _ in range(3)] == [[0], [1], [2]]
        echo.reader.feed_reader.timeout = 0.3
        echo.rest(TimeoutError, "wait_for_ever")
        echo.reader.reset()


def test_a_blocked_source_holds_up_no_reset_and_reaches_no_later_epoch(places):
    entered, release = threading.Event(), threading.Event()
    echo = Echo(three_then(lambda: entered.set() or release.wait()), 8, places[:1])
    with no_leaks():
        echo.reader.start()
        assert echo.step() == [0] and entered.wait(10)
        echo.reader.reset()
        echo.reader.decorate_tensor_provider([[[10]], [[11]]])
        echo.reader.start()
        release.set()
    assert echo.rest() == [10, 11]


def test_a_thousand_resets_at_any_point_each_leave_a_whole_epoch():
    echo = Echo(numbers(5))
    with no_leaks():
        for cycle in range(1000):
            echo.reader.reset()
            echo.reader.start()
            taken = cycle % 6
            assert [echo.step() for _ in range(taken)] == [[i] for i in range(taken)]
            echo.reader.reset()
    assert echo.epoch() == [0, 1, 2, 3, 4]


def test_a_reset_leaves_open_a_generator_that_the_script_keeps():
    shared = ([[i]] for i in itertools.count())
    echo = Echo(lambda: shared)
    with no_leaks():
        echo.reader.start()
        assert echo.step() == [0]
        echo.reader.reset()
    assert next(shared)[0][0] > 0


def test_misordered_calls_name_the_missing_or_extra_call(places):
    echo = Echo(places=places[:1])
    with pytest.raises(RuntimeError, match=r"no source.*decorate_paddle_reader"):
        echo.reader.start()
    echo.reader.decorate_tensor_provider(numbers(2))
    assert echo.rest(RuntimeError, r"Call start\(\)") == []
    echo.reader.start()
    with pytest.raises(RuntimeError, match=r"twice. Call reset\(\)"):
        echo.reader.start()
    assert echo.rest() == [0, 1]
    echo.reader.reset()
    assert echo.rest(RuntimeError, r"Call start\(\)") == []


@pytest.mark.parametrize("options", [{"capacity": 0}, {"capacity": -1}, {"timeout": 0}])
def test_impossible_settings_are_refused(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        Echo(**options)


def test_a_feed_for_a_readers_variable_costs_no_batch():
    echo = Echo(numbers(2))
    echo.reader.start()
    with pytest.raises(ValueError, match="filled by reader"):
        echo.executor.run(echo.program, {echo.x.name: np.array([[5]])}, [echo.x])
    assert echo.rest() == [0, 1]


def test_a_forgotten_startup_program_costs_no_batch_and_the_end_updates_nothing():
    main, startup = fluid.Program(), fluid.Program()
    with fluid.program_guard(main, startup), fluid.scope_guard(fluid.Scope()):
        reader = fluid.layers.py_reader(2, [[-1, 1]], ["float32"])
        x = fluid.layers.read_file(reader)
        fluid.optimizer.Adam().minimize(fluid.layers.mean(fluid.layers.fc(x, 1, param_attr="w")))
        reader.decorate_tensor_provider([[[5.0]]])
        reader.start()
        executor = fluid.Executor(fluid.CPUPlace())
        with pytest.raises(RuntimeError, match="startup_program"):
            executor.run(main)
        executor.run(startup)
        seen, trained = executor.run(main, fetch_list=[x, "w"])
        with pytest.raises(fluid.core.EOFException):
            executor.run(main)
        assert seen.item() == 5
        assert np.array(fluid.global_scope().find_var("w").get_tensor()) == trained


def test_a_dropped_tail_is_counted_once_and_can_be_kept():
    dropping = Echo(numbers(11), places=fluid.cpu_places(8))
    with pytest.warns(UserWarning, match="last 3 batches.*8 places.*drop_last=False") as caught:
        assert dropping.epoch() == dropping.epoch() == list(range(8))
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        keeping = Echo(numbers(11), places=fluid.cpu_places(8), drop_last=False)
        assert keeping.epoch() == list(range(11))


SCRIPT = """
import itertools, os, sys, threading
from feedline import fluid

def stuck():
    yield [[os.getpid()]]
    threading.Event().wait()

def endless():
    return ([[i]] for i in itertools.count())

reader = fluid.layers.py_reader(2, [[-1, 1]], ["int64"], use_multiprocess={use_multiprocess})
reader.decorate_tensor_provider({source})
x = fluid.layers.read_file(reader)
exe = fluid.Executor(fluid.CPUPlace())
reader.start()
print(exe.run(fetch_list=[x])[0].item(), flush=True)
"""


def launch(ending="", **blanks):
    script = SCRIPT.format(**blanks) + textwrap.dedent(ending)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", script], text=True, **pipes)


@on_thread_and_process
@pytest.mark.parametrize("source", ["stuck", "endless"])
def test_the_interpreter_exits_quietly_with_a_reader_running(source, use_multiprocess):
    with launch(source=source, use_multiprocess=use_multiprocess) as script:
        assert (script.communicate(timeout=60)[1], script.returncode) == ("", 0)


def test_ctrl_c_interrupts_a_wait():
    ending = """
    import signal
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    exe.run(fetch_list=[x])
    """
    with launch(ending, source="stuck", use_multiprocess=False) as script:
        assert "KeyboardInterrupt" in script.communicate(timeout=60)[1]


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_script_leaves_no_worker():
    with launch("exe.run(fetch_list=[x])", source="stuck", use_multiprocess=True) as script:
        worker = psutil.Process(int(script.stdout.readline()))
        script.kill()
    assert worker.pid != script.pid and eventually(lambda: is_gone(worker))
