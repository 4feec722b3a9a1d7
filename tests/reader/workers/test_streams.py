import itertools
import os
import random
import time

import numpy as np
import pytest

from feedline.reader.decorators import multiprocess_reader
from feedline.reader.engine.epoch import Epoch
from feedline.reader.workers import ProcessPool, Stream, StreamServer
from tests.leaks import eventually, no_leaks


def stream(source):
    return multiprocess_reader([source], queue_size=2)()


def test_a_stream_gives_every_item_as_it_was_when_yielded():
    def reuses_its_buffer():
        buffer = np.zeros(50_000)
        for value in range(10):
            buffer[:] = value
            yield buffer

    with no_leaks():
        items = stream(reuses_its_buffer)
        assert [array[-1] for array in list(items)] == list(range(10))


def test_an_error_comes_after_the_earlier_items():
    with no_leaks():
        items = stream(lambda: (6 // n for n in (3, 2, 0, 1)))
        assert [next(items), next(items)] == [2, 3]
        with pytest.raises(ZeroDivisionError, match=r"item 2 in worker 0 .* of multiprocess_"):
            next(items)


def test_closing_runs_the_generators_cleanup_and_read_ahead_is_bounded(tmp_path):
    def source():
        try:
            for number in itertools.count():
                (tmp_path / f"made {number}").touch()
                yield number
        finally:
            (tmp_path / "cleaned").touch()

    items = stream(source)
    assert next(items) == 0
    assert eventually((tmp_path / "made 2").exists)
    items.close()
    assert sorted(path.name for path in tmp_path.iterdir())[:1] == ["cleaned"]
    assert not (tmp_path / "made 3").exists()


def test_streams_share_a_worker_and_go_on_after_an_error_if_their_iterator_does():
    with ProcessPool(StreamServer(lambda *row: map(int, row)), 1, "numbers") as pool:
        first = Stream(pool, 0, "1", "x", "3", ahead=2, key="first")
        second = Stream(pool, 0, "7", "8", ahead=2, key="second")
        assert (next(first), next(second)) == (1, 7)
        with pytest.raises(ValueError, match="item 1"):
            next(first)
        assert (list(first), list(second)) == ([3], [8])


def test_a_dead_reader_is_noticed_during_the_turn_of_a_stuck_one():
    readers = [lambda: time.sleep(600), lambda: os._exit(3)]
    with no_leaks(), pytest.raises(RuntimeError, match=r"worker 1.*code 3"):
        next(multiprocess_reader(readers)())


def test_cancelling_an_epoch_ends_its_stuck_worker():
    def stuck():
        yield 1
        time.sleep(600)

    with no_leaks():
        epoch = Epoch(lambda: stream(stuck), 2, "reader")
        assert epoch.take(60) == 1
        epoch.cancel()


def test_draws_differ_by_pass_and_repeat_in_a_seeded_script():
    def draws():
        return next(stream(lambda: [(random.random(), np.random.random())]))

    def seed():
        random.seed(1)
        np.random.seed(1)

    seed()
    first, second = draws(), draws()
    seed()
    assert draws() == first
    assert len({*first, *second}) == 4
