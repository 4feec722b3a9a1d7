"""What was running when a process forked raises in the child, and goes on in the parent."""

import os
import pickle
import signal

import numpy as np
import pytest

from feedline import CPUPlace, DataLoader, Pipeline, prefetch_to_device
from feedline.reader.decorators import buffered
from tests.api.paddle.fluid.readers.programs import Echo, numbers

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def in_child(function):
    """What `function` returns or raises in a forked child."""
    reading, writing = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            os.write(writing, pickle.dumps(outcome(function)))
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        answer = pipe.read()
    os.waitpid(pid, 0)
    return pickle.loads(answer)


def outcome(function):
    try:
        return function()
    except Exception as error:
        return repr(error)


def flat(batches):
    return np.concatenate([np.ravel(batch) for batch in batches]).tolist()


class Buffered:
    def __iter__(self):
        return buffered(range(40), 2)()


SOURCES = {
    "pipeline": lambda: Pipeline.range(40),
    "threads": lambda: Pipeline.range(40).map(abs, 2).prefetch(2),
    "processes": lambda: Pipeline.range(40).map(abs, 1, backend="process"),
    "loader": lambda: DataLoader(range(40)),
    "loader on workers": lambda: DataLoader(range(40), num_workers=1),
    "loader of a stream": lambda: DataLoader(Pipeline.range(40), num_workers=1),
    "buffered": Buffered,
}


@pytest.mark.parametrize("build", SOURCES.values(), ids=SOURCES)
def test_a_running_iterator_raises_and_a_new_pass_works(build):
    source = build()
    running = iter(source)
    next(running)
    error, whole = in_child(lambda: (outcome(lambda: next(running)), flat(source)))
    assert error.startswith("RuntimeError") and f"process {os.getpid()} when that forked" in error
    assert whole == list(range(40))
    assert flat(running) == list(range(1, 40))


def test_an_iterator_that_has_not_begun_is_the_childs_to_read():
    unread = iter(Pipeline.range(3).prefetch(1)), iter(DataLoader(range(3)))
    assert in_child(lambda: list(map(flat, unread))) == [[0, 1, 2]] * 2


def test_prefetched_batches_are_not_handed_out_twice():
    running = prefetch_to_device([1, 2], CPUPlace())
    next(running)
    assert "forked" in in_child(lambda: next(running))


@pytest.mark.parametrize("use_multiprocess", [False, True])
def test_a_started_reader_raises_until_it_is_started_again(use_multiprocess):
    echo = Echo(numbers(9), use_multiprocess=use_multiprocess)
    echo.reader.start()

    def child():
        error = outcome(echo.rest)
        echo.reader.reset()
        return error, echo.epoch()

    error, epoch = in_child(child)
    assert "forked" in error and "reset() and start()" in error
    assert epoch == echo.rest() == list(range(9))
