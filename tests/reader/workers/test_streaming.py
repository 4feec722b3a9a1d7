import itertools
import random
import threading
import time

import numpy as np
import pytest

from feedline.reader.engine.epoch import Epoch
from feedline.reader.workers import stream
from tests.leaks import eventually, no_leaks


def test_a_stream_gives_every_item_as_it_was_when_yielded():
    def reuses_its_buffer():
        buffer = np.zeros(50_000)
        for value in range(10):
            buffer[:] = value
            yield buffer

    with no_leaks():
        items = stream(reuses_its_buffer, "source")
        assert [array[-1] for array in list(items)] == list(range(10))


def test_an_error_comes_after_the_earlier_items():
    with no_leaks():
        items = stream(lambda: (6 // n for n in (3, 2, 0, 1)), "source")
        assert [next(items), next(items)] == [2, 3]
        with pytest.raises(ZeroDivisionError, match=r"item 2 in worker 0 .* of source"):
            next(items)


def test_closing_runs_the_generators_cleanup_and_read_ahead_is_bounded(tmp_path):
    def source():
        try:
            for number in itertools.count():
                (tmp_path / f"made {number}").touch()
                yield number
        finally:
            (tmp_path / "cleaned").touch()

    items = stream(source, "source", ahead=2)
    assert next(items) == 0
    assert eventually((tmp_path / "made 2").exists)
    items.close()
    assert sorted(path.name for path in tmp_path.iterdir())[:1] == ["cleaned"]
    assert not (tmp_path / "made 3").exists()


def test_another_thread_can_close_a_stuck_stream():
    with no_leaks():
        items = stream(lambda: time.sleep(600), "source")
        threading.Timer(0.05, items.close).start()
        assert list(items) == []


def test_cancelling_an_epoch_ends_its_stuck_worker():
    def stuck():
        yield 1
        time.sleep(600)

    with no_leaks():
        epoch = Epoch(lambda: stream(stuck, "source"), 2, "reader")
        assert epoch.take(60) == 1
        epoch.cancel()


def test_draws_differ_by_pass_and_repeat_in_a_seeded_script():
    def draws():
        return next(stream(lambda: [(random.random(), np.random.random())], "source"))

    def seed():
        random.seed(1)
        np.random.seed(1)

    seed()
    first, second = draws(), draws()
    seed()
    assert draws() == first
    assert len({*first, *second}) == 4
