"""`reader.queue.push`, with no source and no `start()`."""

import threading

import numpy as np
import pytest

from feedline import fluid


@pytest.fixture
def reader():
    return fluid.layers.create_py_reader_by_data(2, [fluid.data("x", [None, 1])])


@pytest.fixture
def step(reader):
    x, exe = fluid.layers.read_file(reader), fluid.Executor(fluid.CPUPlace())
    return lambda: exe.run(fetch_list=[x])[0].item()


def batch(value):
    tensor = fluid.LoDTensor()
    tensor.set(np.full((1, 1), value, "float32"), fluid.CPUPlace())
    return fluid.LoDTensorArray([tensor])


def test_pushed_batches_come_before_the_end_in_every_epoch(reader, step):
    for _ in range(2):
        assert [reader.queue.push(batch(1)), reader.queue.push(batch(2))] == [True, True]
        assert reader.queue.size() == 2
        reader.queue.close()
        assert not reader.queue.push(batch(3))
        assert [step(), step()] == [1, 2]
        with pytest.raises(fluid.core.EOFException):
            step()
        reader.reset()


def test_a_run_waits_for_another_threads_first_push_and_closing_ends_that_thread(reader, step):
    queue, may_begin = reader.queue, threading.Event()

    def fill():
        may_begin.wait(60)
        value = 0
        while queue.push(batch(value)):
            value += 1

    thread = threading.Thread(target=fill, daemon=True)
    thread.start()
    may_begin.set()
    assert [step() for _ in range(5)] == list(range(5))
    queue.close()
    thread.join(60)
    assert not thread.is_alive()


def test_a_killed_queue_ends_with_an_error(reader, step):
    reader.queue.kill()
    with pytest.raises(RuntimeError, match="was killed"):
        step()


def test_a_batch_that_does_not_fit_is_refused_by_push(reader):
    with pytest.raises(ValueError, match="expected 1 fields"):
        reader.queue.push(batch(1) * 2)
