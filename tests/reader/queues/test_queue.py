import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from feedline import CancelledError, FIFOQueue, OutOfRangeError, RandomShuffleQueue
from feedline.reader.engine.epoch import Epoch
from tests.leaks import eventually, no_leaks


def test_components_keep_their_dtypes_and_bytes():
    queue = FIFOQueue(5, [np.float32, "string"], shapes=[(2,), ()])
    queue.enqueue([[1, 2], b"a\0"])
    queue.enqueue_many([np.ones((2, 2)), [b"b", b"c\0"]])
    point, text = queue.dequeue()
    assert (point.dtype, point.tolist(), text) == (np.float32, [1, 2], b"a\0")
    points, texts = queue.dequeue_many(2)
    assert (points.shape, texts.tolist()) == ((2, 2), [b"b", b"c\0"])
    assert queue.dequeue_many(0)[0].shape == (0, 2)


def test_named_components_are_dicts():
    queue = FIFOQueue(5, [int, float], names=["label", "weight"])
    queue.enqueue({"weight": 0.5, "label": 3})
    assert queue.dequeue() == {"label": 3, "weight": 0.5}


def test_an_element_is_copied_on_the_way_in():
    queue, buffer = FIFOQueue(1, float), np.zeros(2)
    queue.enqueue(buffer)
    buffer += 1
    assert queue.dequeue().tolist() == [0, 0]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (1.5, "float64"),
        (None, "object"),
        (300, "cannot hold 300"),
        (np.uint8([1, 2]), r"shape \(\), but got \(2,\)"),
        ([1, 2], "one entry per component"),
        ({"x": 1}, "names"),
    ],
)
def test_a_bad_element_is_refused(value, message):
    queue = FIFOQueue(1, np.uint8, shapes=[()])
    with pytest.raises((TypeError, ValueError), match=message):
        queue.enqueue(value)
    assert queue.size() == 0


def test_a_timeout_loses_nothing():
    queue = FIFOQueue(2, int)
    with pytest.raises(TimeoutError, match="2 of 3"):
        queue.enqueue_many(np.arange(3), timeout=0.01)
    with pytest.raises(TimeoutError):
        queue.dequeue_up_to(3, timeout=0.01)
    assert queue.dequeue(timeout=0) == 0
    queue.enqueue(9, timeout=0)
    assert queue.dequeue_many(2).tolist() == [1, 9]


def test_elements_that_cannot_be_stacked_stay_in_the_queue():
    queue = FIFOQueue(2, float)
    queue.enqueue(np.zeros(1))
    queue.enqueue(np.zeros(2))
    with pytest.raises(ValueError, match="shapes"):
        queue.dequeue_many(2)
    assert [len(queue.dequeue()), len(queue.dequeue())] == [1, 2]


def test_a_batch_may_be_larger_than_the_queue():
    queue = FIFOQueue(2, int)
    threading.Thread(target=queue.enqueue_many, args=[np.arange(9)]).start()
    assert queue.dequeue_many(9, timeout=30).tolist() == list(range(9))


def test_close_wakes_every_waiter():
    empty, full = FIFOQueue(1, int), FIFOQueue(1, int)
    full.enqueue(1)
    with ThreadPoolExecutor(4) as threads:
        takers = [threads.submit(empty.dequeue, 30) for _ in range(2)]
        givers = [threads.submit(full.enqueue, 2, 30) for _ in range(2)]
        assert eventually(lambda: len(empty._consumers) == len(full._producers) == 2)
        empty.close()
        full.close(cancel_pending_enqueues=True)
    assert [type(call.exception()) for call in takers] == [OutOfRangeError] * 2
    assert [type(call.exception()) for call in givers] == [CancelledError] * 2
    assert list(full) == [1]


@pytest.mark.parametrize(
    "build", [lambda: FIFOQueue(3, int), lambda: RandomShuffleQueue(5, 3, int)]
)
def test_many_threads_lose_and_repeat_nothing(build):
    queue = build()
    with ThreadPoolExecutor(6) as threads:
        takers = [threads.submit(list, queue) for _ in range(3)]
        list(threads.map(queue.enqueue_many, np.arange(600).reshape(30, 20)))
        queue.close()
    assert sorted(value for taker in takers for value in taker.result()) == list(range(600))


def test_a_shuffle_keeps_its_floor_through_a_timeout():
    queue = RandomShuffleQueue(10, 4, int, seed=1)
    queue.enqueue_many(np.arange(6))
    with pytest.raises(TimeoutError):
        queue.dequeue_many(3, timeout=0.01)
    queue.close()
    assert sorted(queue) == list(range(6))


def test_a_floor_that_could_never_be_passed_is_refused():
    with pytest.raises(ValueError, match="min_after_dequeue"):
        RandomShuffleQueue(4, 4, int)


def test_a_reader_that_is_reset_stops_waiting_on_the_queue():
    queue = FIFOQueue(2, int)
    with no_leaks():
        epoch = Epoch(lambda: queue, 2, "reader")
        queue.enqueue(1)
        assert epoch.take(30) == 1
        epoch.cancel()
    queue.enqueue(2)
    assert queue.dequeue(timeout=0) == 2
