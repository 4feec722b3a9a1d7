import sys
import threading

import pytest

from feedline import Coordinator, FIFOQueue, OutOfRangeError, QueueRunner
from tests.leaks import eventually, no_leaks


def failing_runner():
    queue, divisors = FIFOQueue(5, int), iter([3, 2, 0])
    return queue, QueueRunner(queue, [lambda: queue.enqueue(6 // next(divisors))])


def test_a_stop_cancels_blocked_producers():
    queue, coord = FIFOQueue(1, int), Coordinator()
    with no_leaks():
        runner = QueueRunner(queue, [lambda: queue.enqueue(1)] * 2)
        threads = runner.create_threads(None, coord=coord, start=True)
        assert eventually(lambda: len(queue._producers) == 2)
        assert runner.create_threads(coord=coord) == []
        coord.request_stop()
        coord.join(threads)
    assert list(queue) == [1]
    assert coord.joined


def test_a_producers_error_goes_to_join_and_ends_the_dequeues():
    (queue, runner), coord = failing_runner(), Coordinator()
    runner.create_threads(coord=coord, start=True)
    assert queue.dequeue_up_to(5, timeout=30).tolist() == [2, 3]
    with pytest.raises(OutOfRangeError):
        queue.dequeue()
    with pytest.raises(ZeroDivisionError):
        coord.join()


@pytest.mark.parametrize("coordinated", [False, True])
def test_iterating_raises_a_producers_error_after_its_elements(coordinated):
    queue, runner = failing_runner()
    runner.create_threads(coord=Coordinator() if coordinated else None, start=True)
    elements = iter(queue)
    assert [next(elements), next(elements)] == [2, 3]
    with pytest.raises(ZeroDivisionError):
        next(elements)


def test_without_a_coordinator_dequeue_raises_the_error():
    queue, runner = failing_runner()
    runner.create_threads(start=True)
    with pytest.raises(ZeroDivisionError):
        queue.dequeue_many(3, timeout=30)
    assert [type(error) for error in runner.exceptions_raised] == [ZeroDivisionError]


def test_join_names_the_threads_that_do_not_stop():
    coord, release = Coordinator(), threading.Event()
    thread = threading.Thread(target=release.wait, name="straggler")
    thread.start()
    coord.request_stop()
    try:
        coord.join([thread], stop_grace_period_secs=0, ignore_live_threads=True)
        with pytest.raises(RuntimeError, match="straggler"):
            coord.join([thread], stop_grace_period_secs=0)
    finally:
        release.set()


def test_an_error_after_join_is_raised_at_once_and_clear_stop_starts_afresh():
    coord = Coordinator()
    coord.join()
    with pytest.raises(KeyError):
        coord.request_stop(KeyError())
    coord.clear_stop()
    try:
        raise OSError("disk gone")
    except OSError:
        coord.request_stop(sys.exc_info())
    with pytest.raises(OSError, match="disk gone"):
        coord.join()


def test_graph_style_ops_are_explained():
    queue = FIFOQueue(1, int)
    with pytest.raises(ValueError, match="lambda"):
        QueueRunner(queue, [queue.enqueue(1)])


def test_an_op_that_raises_stop_iteration_does_not_pass_for_the_end():
    queue = FIFOQueue(1, int)
    QueueRunner(queue, [iter(()).__next__]).create_threads(start=True)
    with pytest.raises(RuntimeError, match="queue_closed_exception_types"):
        queue.dequeue(timeout=30)
