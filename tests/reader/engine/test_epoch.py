import itertools
import sys
import threading

import pytest

from feedline.reader.engine.channel import Channel
from feedline.reader.engine.epoch import Epoch
from feedline.reader.engine.errors import EOFException
from tests.leaks import eventually, no_leaks


def endless(closed):
    try:
        yield from itertools.count()
    finally:
        closed.set()


def test_the_end_repeats():
    epoch = Epoch(lambda: "ab", 1, "letters")
    assert [epoch.take(), epoch.take()] == ["a", "b"]
    for _ in range(2):
        with pytest.raises(EOFException):
            epoch.take()


@pytest.mark.parametrize(
    "open_source",
    [lambda: next(iter(())), lambda: (sys.exit(0) for _ in "x")],
    ids=["stop", "exit"],
)
def test_errors_cannot_pose_as_the_end(open_source):
    with pytest.raises(RuntimeError, match="before the end") as caught:
        Epoch(open_source, 1, "source").take()
    assert isinstance(caught.value.__cause__, StopIteration | SystemExit)


def test_iterating_does_not_mistake_the_sources_eof_for_its_own():
    spent = Epoch(tuple, 1, "spent")
    with pytest.raises(EOFException):
        list(Epoch(lambda: [spent.take()], 1, "outer"))


@pytest.mark.parametrize("how", ["cancel", "drop", "break"])
def test_stopping_closes_the_source(how):
    closed = threading.Event()
    kept = endless(closed)
    with no_leaks():
        epoch = Epoch(lambda: kept, 2, "endless")
        assert epoch.take() == 0
        if how == "cancel":
            epoch.cancel()
        elif how == "drop":
            del epoch
        else:
            next(iter(epoch))
        assert closed.wait(10)


def test_cancelling_reaches_a_source_that_waits_on_a_channel():
    silent = Channel(1)
    with no_leaks():
        epoch = Epoch(lambda: iter(silent.get, None), 1, "waiting")
        assert eventually(lambda: silent._wake_on_put)
        epoch.cancel()
    silent.put("kept")
    assert silent.get() == "kept"


def test_a_timeout_shows_the_stall_through_nested_epochs():
    entered, release = threading.Event(), threading.Event()

    def stuck_on_the_network():
        entered.set()
        release.wait()
        yield "late"

    outer = Epoch(lambda: Epoch(stuck_on_the_network, 1, "inner"), 1, "outer")
    assert entered.wait(10) and eventually(lambda: outer._helpers)
    with pytest.raises(TimeoutError, match=r"(?s)outer produced nothing.*stuck_on_the_network"):
        outer.take(timeout=0.01)
    release.set()
    assert outer.take() == "late"
