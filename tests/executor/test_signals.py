"""A step is whole, whatever signals arrive and whatever their handlers do."""

import faulthandler
import os
import signal
import threading

import numpy as np
import pytest

from feedline import Pipeline, fluid
from feedline.executor import signals
from feedline.executor.plan import segments
from feedline.paddle.fluid.io import _values

L = fluid.layers


def raising(number, x):
    """Raises a signal whenever x has been computed."""
    out = x.block.program.current_block().create_var(None, x.shape, x.dtype)
    return L.py_func(lambda value: signal.raise_signal(number) or value, x, out)


def counter():
    return L.create_global_var([1], 0, "float32", persistable=True)


def value_of(var):
    return np.array(fluid.global_scope().find_var(var.name)).item()


def counters_around(number):
    """A program that counts twice, with a signal in between, and a way to read both counts."""
    first, second = counter(), counter()
    L.assign(second + raising(number, L.increment(first)) * 0 + 1, second)
    fluid.Executor().run(fluid.default_startup_program())
    return lambda: [value_of(first), value_of(second)]


def numbers(count):
    """A reader of the numbers from 1, and its variable."""
    x = fluid.data("x", [1])
    reader = fluid.io.DataLoader.from_generator([x], capacity=4, iterable=False)
    values = np.arange(1, count + 1, dtype="float32")
    reader.set_batch_generator(Pipeline.from_tensor_slices(values).batch(1))
    return reader, x


def run_to_the_end(exe):
    interruptions = 0
    while True:
        try:
            exe.run()
        except KeyboardInterrupt:
            interruptions += 1
        except fluid.core.EOFException:
            return interruptions


@pytest.fixture
def handle():
    """Sets a handler, even where the tests were started with the signal ignored."""
    before = {}
    yield lambda number, handler: before.setdefault(number, signal.signal(number, handler))
    for number, handler in before.items():
        signal.signal(number, handler)


def test_ctrl_c_lets_the_step_finish(handle):
    handle(signal.SIGINT, signal.default_int_handler)
    counts = counters_around(signal.SIGINT)
    for step in range(1, 5):  # eager, then recorded
        with pytest.raises(KeyboardInterrupt):
            fluid.Executor().run()
        assert counts() == [step, step]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_while_recording_loses_no_batch(place, handle, monkeypatch):
    handle(signal.SIGINT, signal.default_int_handler)
    (reader, x), total, record = numbers(5), counter(), segments.Segment._record
    L.assign(total + x, total)
    monkeypatch.setattr(
        segments.Segment, "_record", lambda *a: signal.raise_signal(signal.SIGINT) or record(*a)
    )
    (exe := fluid.Executor(place)).run(fluid.default_startup_program())
    reader.start()
    assert (run_to_the_end(exe), value_of(total)) == (1, 15)
    reader.reset()


def test_a_handler_sees_weights_and_position_that_agree(handle):
    (reader, x), last, saved = numbers(4), counter(), []
    L.assign(raising(signal.SIGTERM, x), last)
    handle(signal.SIGTERM, lambda *_: saved.append((value_of(last), reader.get_state())))
    (exe := fluid.Executor()).run(fluid.default_startup_program())
    reader.start()
    after = [exe.run() or (step, reader.get_state()) for step in (1, 2, 3)]
    reader.reset()
    assert saved == after


def test_a_handler_may_run_the_program_that_it_interrupted(handle):
    counts, depth = counters_around(signal.SIGTERM), []
    handle(signal.SIGTERM, lambda *_: depth or (depth.append(1), fluid.Executor().run()))
    fluid.Executor().run()
    assert counts() == [2, 2]


def test_a_handler_that_raises_keeps_no_other_from_running(handle):
    ran = []
    handle(signal.SIGUSR1, lambda *_: 1 / 0)
    handle(signal.SIGUSR2, second := lambda *_: ran.append("second"))
    with pytest.raises(ZeroDivisionError):
        signals.uninterrupted(lambda: [*map(signal.raise_signal, (signal.SIGUSR1, signal.SIGUSR2))])
    assert ran == ["second"]
    assert signal.getsignal(signal.SIGUSR2) is second


def test_a_handler_that_raises_while_the_others_are_put_back_leaves_none_out(handle, monkeypatch):
    handle(signal.SIGINT, signal.default_int_handler)
    handle(signal.SIGTERM, kept := lambda *_: None)
    install, calls = signals._Hold._install, []

    def install_then_interrupt(hold, number, handler, action):
        install(hold, number, handler, action)
        if handler is signal.default_int_handler and not calls:
            calls.append(number)
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(signals._Hold, "_install", install_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        signals.uninterrupted(lambda: None)
    assert signal.getsignal(signal.SIGTERM) is kept


def test_a_handler_installed_from_c_survives(handle, tmp_path):
    handle(signal.SIGUSR1, lambda *_: None)
    with open(tmp_path / "dumps", "w+") as log:
        faulthandler.register(signal.SIGUSR1, log, all_threads=False, chain=True)
        try:
            signals.uninterrupted(signal.raise_signal, signal.SIGUSR1)
            signal.raise_signal(signal.SIGUSR1)
        finally:
            faulthandler.unregister(signal.SIGUSR1)
    assert (tmp_path / "dumps").read_text().count("most recent call first") == 2


def test_a_load_is_not_torn(handle, tmp_path, monkeypatch):
    first, second, exe, seen = counter(), counter(), fluid.Executor(), []
    L.increment(first), L.increment(second)
    exe.run(fluid.default_startup_program())
    fluid.io.save_persistables(exe, tmp_path)
    exe.run()
    handle(signal.SIGTERM, lambda *_: seen.append([value_of(first), value_of(second)]))
    convert = _values.as_numbers
    monkeypatch.setattr(
        _values, "as_numbers", lambda array: signal.raise_signal(signal.SIGTERM) or convert(array)
    )
    fluid.io.load_persistables(exe, tmp_path)
    assert seen == [[0, 0]]


def test_an_endless_loop_is_abandoned_and_its_batch_comes_again(place, handle, monkeypatch):
    monkeypatch.setattr(signals, "PATIENCE_SECONDS", 0)
    (reader, x), total, seen = numbers(3), counter(), []
    endless = fluid.data("endless", [1], "bool")
    L.assign(total + x, total)
    with L.While(L.assign(endless)).block():
        raising(signal.SIGTERM, L.increment(total))

    def stop(*_):
        seen.append((value_of(total), reader.get_state()))
        raise TimeoutError

    handle(signal.SIGTERM, stop)
    (exe := fluid.Executor(place)).run(fluid.default_startup_program())
    reader.start()
    exe.run(feed={"endless": np.array([False])})
    before = value_of(total), reader.get_state()
    with pytest.raises(TimeoutError):
        exe.run(feed={"endless": np.array([True])})
    assert seen == [before] == [(value_of(total), reader.get_state())]
    assert [exe.run(feed={"endless": np.array([False])}, fetch_list=[x])[0] for _ in "ab"] == [2, 3]
    reader.reset()


def test_a_second_ctrl_c_stops_a_function_that_does_not_return(handle, monkeypatch):
    monkeypatch.setattr(signals, "PATIENCE_SECONDS", 0)
    handle(signal.SIGINT, signal.default_int_handler)
    sent = []

    def stuck():
        while True:
            sent.append(len(sent))
            signal.raise_signal(signal.SIGINT)

    L.py_func(stuck, None, None)
    with pytest.raises(KeyboardInterrupt):
        fluid.Executor().run()
    assert sent == [0, 1]


def in_child(work):
    """What a forked child returns, as bytes."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            os.write(writing, work())
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    return answer


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("earlier_runs", [1, 3], ids=["eager", "recorded"])
def test_forked_children_draw_afresh(earlier_runs):
    y, exe = L.dropout(fluid.data("x", [1, 128]), 0.5), fluid.Executor()

    def draw():
        return exe.run(feed={"x": np.ones((1, 128), "float32")}, fetch_list=[y])[0].tobytes()

    masks = {draw() for _ in range(earlier_runs)} | {in_child(draw) for _ in range(3)}
    assert len(masks - {b""}) == earlier_runs + 3


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_another_threads_step_can_run():
    inside, go_on, parent = threading.Event(), threading.Event(), os.getpid()

    def pause():
        if os.getpid() == parent:
            inside.set()
            go_on.wait(60)

    L.py_func(pause, None, None)
    (thread := threading.Thread(target=fluid.Executor().run)).start()
    assert inside.wait(60)
    answer = in_child(lambda: fluid.Executor().run() or b"ran")
    go_on.set()
    thread.join()
    assert answer == b"ran"


def test_ctrl_c_during_a_prediction_gives_the_batch_back(place, handle):
    reader, x = numbers(3)
    y, interrupts = raising(signal.SIGINT, x), [False, True]
    handle(
        signal.SIGINT,
        lambda *a: interrupts and interrupts.pop(0) and signal.default_int_handler(*a),
    )
    exe = fluid.Executor(place)
    reader.start()
    first = exe.run(fetch_list=[y])
    with pytest.raises(KeyboardInterrupt):
        exe.run(fetch_list=[y])
    assert first + exe.run(fetch_list=[y]) + exe.run(fetch_list=[y]) == [1, 2, 3]
    reader.reset()
