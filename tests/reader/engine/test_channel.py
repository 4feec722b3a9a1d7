import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from feedline.reader.engine import channel as channel_module
from feedline.reader.engine.channel import Channel, Stalled
from feedline.reader.engine.errors import EOFException
from tests.leaks import eventually


def drain(channel):
    items = []
    with pytest.raises(EOFException):
        while True:
            items.append(channel.get(timeout=20))
    return items


@pytest.fixture
def restless(monkeypatch):
    """Threads switch all the time, and no periodic check hides a lost wake-up."""
    monkeypatch.setattr(channel_module, "POLL_SECONDS", 60)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("capacity", [1, 2, 3, 64])
def test_items_arrive_in_order_within_capacity(restless, capacity):
    channel, sizes = Channel(capacity), set()

    def produce():
        for i in range(2000):
            channel.put(i)
            sizes.add(len(channel))
        channel.close()

    threading.Thread(target=produce, daemon=True).start()
    assert drain(channel) == list(range(2000))
    assert max(sizes) <= capacity
    assert channel.consumer_waited < 20


def test_many_producers_and_consumers_lose_and_repeat_nothing(restless):
    channel = Channel(2)
    with ThreadPoolExecutor(6) as threads:
        consumers = [threads.submit(drain, channel) for _ in range(3)]
        list(threads.map(lambda k: [channel.put(i) for i in range(k, 900, 3)], range(3)))
        channel.close()
        assert sorted(i for each in consumers for i in each.result()) == list(range(900))


def test_a_single_get_is_topped_up_however_long_the_producer_has_waited():
    channel = Channel(32)
    threading.Thread(target=lambda: all(map(channel.put, range(99))), daemon=True).start()
    for taken in range(3):
        assert eventually(lambda: channel._wake_at_size == 31)
        assert channel.total == 32 + taken
        assert channel.get() == taken
    channel.cancel()
    assert channel.producer_waited > 0


def test_waiting_for_several_items_ends_the_producers_nap(monkeypatch):
    monkeypatch.setattr(channel_module, "_NAP_SECONDS", 60)
    channel = Channel(32)
    threading.Thread(target=lambda: all(map(channel.put, range(99))), daemon=True).start()
    assert eventually(lambda: channel._wake_at_size == 0)
    assert [channel.get() for _ in range(30)] == list(range(30))
    assert channel.wait_for_total(33, timeout=10)
    channel.cancel()


def test_an_error_comes_after_the_items_and_repeats_with_a_steady_traceback():
    channel = Channel(2)
    channel.put(1)
    channel.close(KeyError("k"))
    assert not channel.put(2)
    assert channel.get() == 1
    depths = set()
    for _ in range(3):
        with pytest.raises(KeyError) as caught:
            channel.get()
        depths.add(len(caught.traceback))
    assert len(depths) == 1


def test_a_timeout_loses_nothing():
    channel = Channel(1)
    with pytest.raises(TimeoutError):
        channel.get(timeout=0.01)
    channel.put("late")
    assert channel.get(timeout=0) == "late"
    assert channel.consumer_waited >= 0.01


def test_closing_wakes_both_sides(restless):
    full, empty = Channel(1), Channel(1)
    full.put(0)
    with ThreadPoolExecutor(2) as threads:
        putting, getting = threads.submit(full.put, 1), threads.submit(drain, empty)
        assert eventually(lambda: full._wake_at_size >= 0 and empty._wake_on_put)
        full.close()
        empty.close()
        assert (putting.result(10), getting.result(10)) == (False, [])
    assert drain(full) == [0]


def test_cancelling_drops_items_and_error():
    channel = Channel(1)
    channel.put(0)
    channel.close(KeyError())
    channel.cancel()
    assert drain(channel) == []


@pytest.mark.parametrize(("capacity", "error"), [(0, ValueError), (1.5, TypeError)])
def test_capacity_is_checked(capacity, error):
    with pytest.raises(error, match="capacity must be"):
        Channel(capacity)


def test_ctrl_c_at_any_point_of_a_wait_leaves_the_channel_working():
    def interrupt(frame, event, argument):
        if event in ("call", "c_return") and next(countdown) == 0:
            raise KeyboardInterrupt

    for point in itertools.count():
        channel, countdown = Channel(2), itertools.count(point, -1)
        with pytest.raises((KeyboardInterrupt, Stalled)) as caught:
            try:
                sys.setprofile(interrupt)
                channel.wait_for_total(1, timeout=0.01)
            finally:
                sys.setprofile(None)
        producer = threading.Thread(target=channel.close, daemon=True)
        producer.start()
        producer.join(20)
        assert not producer.is_alive()
        if caught.type is Stalled:
            break
    assert point > 5
