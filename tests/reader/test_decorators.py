import itertools
import os
import random
import threading

import numpy as np
import pytest

from feedline.reader import decorators as d
from tests.leaks import eventually, no_leaks

BACKGROUND = {
    "buffered": lambda reader: d.buffered(reader, 2),
    "xmap": lambda reader: d.xmap_readers(lambda x: x, reader, 3, 2),
    "ordered xmap": lambda reader: d.xmap_readers(lambda x: x, reader, 3, 2, order=True),
    "multiprocess": lambda reader: d.multiprocess_reader([reader]),
}
in_background = pytest.mark.parametrize("decorate", BACKGROUND.values(), ids=BACKGROUND)


def test_batch_keeps_the_tail_unless_told():
    assert [len(b) for b in d.batch(range(10), 4)()] == [4, 4, 2]
    assert [len(b) for b in d.batch(range(10), 4.0, drop_last=True)()] == [4, 4]
    with pytest.raises(ValueError, match="batch_size must be 1 or more"):
        d.batch(range(10), 0)


def test_a_generator_is_refused_where_its_function_is_meant():
    with pytest.raises(TypeError, match=r"`reader`, not `reader\(\)`"):
        d.batch((i for i in range(3)), 2)


def test_shuffle_follows_the_global_seed_window_by_window():
    random.seed(3)
    assert list(d.shuffle(range(10), 4)()) == [3, 0, 2, 1, 4, 5, 7, 6, 9, 8]
    assert list(d.shuffle(range(4), 0)()) == [0, 1, 2, 3]


def test_compose_tells_none_from_the_end():
    assert list(d.compose([None], [(1, 2)], [[3]])()) == [(None, 1, 2, [3])]
    with pytest.raises(d.ComposeNotAligned, match="reader 1 ended after 2 items"):
        list(d.compose(range(3), range(2))())


def test_firstn_reads_no_further_than_it_must():
    counter = itertools.count()
    assert list(d.firstn(lambda: counter, 2)()) == [0, 1]
    assert next(counter) == 2
    assert list(d.firstn(range(2), -1)()) == [0, 1]


@pytest.mark.parametrize(
    "mapped", [lambda f: d.map_readers(f, range(3)), lambda f: d.xmap_readers(f, range(3), 2, 2)]
)
def test_stop_iteration_in_a_mapper_is_an_error(mapped):
    with pytest.raises(RuntimeError) as caught:
        list(mapped(lambda x: next(iter(())))())
    assert isinstance(caught.value.__cause__, StopIteration)


@in_background
def test_a_source_error_comes_after_the_good_items(decorate):
    def failing():
        yield from range(3)
        raise KeyError("item 3")

    seen = []
    with no_leaks(), pytest.raises(KeyError, match="item 3"):
        for item in decorate(failing)():
            seen.append(item)
    assert sorted(seen) == [0, 1, 2]


@in_background
def test_no_value_is_taken_for_a_signal(decorate):
    values = [None, "", np.arange(3), (1, 2)]
    assert sorted(map(repr, decorate(values)())) == sorted(map(repr, values))


@in_background
def test_an_abandoned_pass_leaves_nothing_behind(decorate):
    with no_leaks():
        for _ in range(3):
            assert next(decorate(itertools.count)()) < 100


def test_ordered_xmap_raises_a_mapper_error_in_its_place():
    seen = []
    with no_leaks(), pytest.raises(ZeroDivisionError):
        for item in d.xmap_readers(lambda x: x + 0 // (x - 5), range(99), 4, 8, order=True)():
            seen.append(item)
    assert seen == [0, 1, 2, 3, 4]


def test_unordered_xmap_overtakes_a_slow_item():
    release = threading.Event()
    items = d.xmap_readers(lambda x: x if x else release.wait(20) and x, range(4), 2, 2)()
    assert [next(items) for _ in range(3)] == [1, 2, 3]
    release.set()
    assert list(items) == [0]


def test_buffered_reads_no_further_ahead_than_its_size():
    made = []
    items = d.buffered(lambda: (made.append(i) or i for i in itertools.count()), 3)()
    assert next(items) == 0
    assert eventually(lambda: len(made) >= 5)
    items.close()
    assert len(made) == 5  # one taken, three queued and one in hand


def test_multiprocess_reader_takes_turns_between_processes():
    readers = [lambda n=n: ((os.getpid(), n) for _ in range(n)) for n in (1, 3)]
    pids, counts = zip(*d.multiprocess_reader(readers)(), strict=True)
    assert counts == (1, 3, 3, 3)
    assert len({os.getpid(), *pids}) == 3


def test_a_dead_reader_process_is_an_error():
    with no_leaks(), pytest.raises(RuntimeError, match=r"multiprocess_reader, worker 1.*code 3"):
        list(d.multiprocess_reader([itertools.count, lambda: os._exit(3)])())
