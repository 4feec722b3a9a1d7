import os
import time
import warnings

import numpy as np
import psutil
import pytest

from feedline import DataLoader, RandomSampler, SequentialSampler, get_worker_info
from feedline.reader.workers import idle
from tests.leaks import eventually, no_leaks, resources
from tests.reader.loader.datasets import Mapped, Sharded, lists, noise


def pids(loader):
    return {int(pid) for batch in loader for pid in batch}


def pid_loader(**options):
    return DataLoader(Mapped(6, lambda _: os.getpid()), 2, num_workers=2, **options)


@pytest.mark.parametrize("rows", [np.arange(40.0).reshape(10, 4), np.arange(80).reshape(4, 20).T])
def test_gathering_an_array_equals_collating_its_rows(rows):
    for options in ({"shuffle": True, "generator": 1}, {"sampler": [3, -1, 3, 0, 2]}):
        gathered, collated = (DataLoader(data, 4, **options) for data in (rows, list(rows)))
        for fast, plain in zip(gathered, collated, strict=True):
            np.testing.assert_array_equal(fast, plain, strict=True)
            assert not np.shares_memory(fast, rows)


def test_a_sampler_subclass_decides_the_order():
    class Backwards(SequentialSampler):
        def __iter__(self):
            return reversed(range(len(self)))

    assert lists(DataLoader(np.arange(3), 2, sampler=Backwards(range(3)))) == [[2, 1], [0]]


def test_getitems_is_asked_for_whole_batches():
    class Table(Mapped):
        def __getitems__(self, indices):
            return [len(indices)] * len(indices)

    assert lists(DataLoader(Table(5, None), 3)) == [[3, 3, 3], [2, 2]]


def test_seeding_numpy_makes_the_shuffle_repeatable():
    def run(seed):
        np.random.seed(seed)
        return lists(DataLoader(np.arange(30), 30, shuffle=True))

    assert run(0) == run(0) != run(1)


def test_reseeding_the_generator_repeats_an_epoch():
    generator = np.random.RandomState()
    loader = DataLoader(np.arange(30), 30, shuffle=True, generator=generator)
    generator.seed(4)
    first = lists(loader)
    generator.seed(4)
    assert lists(loader) == first != lists(loader)


def test_draws_differ_by_sample_and_epoch_but_not_by_worker_count():
    def run(workers):
        loader = DataLoader(Mapped(8, noise), 2, True, num_workers=workers, generator=5)
        return np.concatenate([*loader, *loader])

    draws = run(4)
    assert len(np.unique(draws[:, 1:])) == 32
    np.testing.assert_array_equal(run(1), draws)


def test_seeding_by_worker_init_fn_stands():
    loader = DataLoader(Mapped(4, noise), 2, num_workers=1, worker_init_fn=np.random.seed)
    assert np.concatenate([*loader])[:, 2].tolist() == np.random.RandomState(0).random(4).tolist()


@pytest.mark.parametrize("workers", [0, 2])
def test_an_error_names_its_sample_and_the_epoch_goes_on(workers):
    with no_leaks():
        batches = iter(DataLoader(Mapped(6, lambda i: 6 // (3 - i)), 2, num_workers=workers))
        assert next(batches).tolist() == [2, 3]
        with pytest.raises(ZeroDivisionError, match="index 3"):
            next(batches)
        assert lists(batches) == [[-6, -3]]


@pytest.mark.parametrize("workers", [0, 1])
def test_stop_iteration_does_not_shorten_the_epoch(workers):
    with pytest.raises(RuntimeError, match="StopIteration") as caught:
        list(DataLoader(Mapped(4, lambda _: next(iter(()))), 2, num_workers=workers))
    assert isinstance(caught.value.__cause__, StopIteration)


def test_a_samplers_error_comes_after_the_batches_before_it():
    batches = iter(DataLoader(np.arange(9), sampler=(6 // n for n in (3, 2, 0)), num_workers=1))
    assert lists([next(batches), next(batches)]) == [[2], [3]]
    with pytest.raises(ZeroDivisionError):
        next(batches)


def test_a_dead_worker_is_an_error_every_time_and_the_next_epoch_works(tmp_path):
    def die_once(index):
        if index == 1 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(9)
        return index

    loader = DataLoader(Mapped(3, die_once), num_workers=1, persistent_workers=True)
    with no_leaks():
        batches = iter(loader)
        assert next(batches) == 0
        with pytest.raises(RuntimeError, match=r"worker 0.*code 9"):
            next(batches)
        with pytest.raises(RuntimeError):
            next(batches)
    assert lists(loader) == [[0], [1], [2]]


def test_a_stall_times_out_and_leaves_nothing_behind():
    loader = DataLoader(Mapped(4, lambda _: time.sleep(600)), num_workers=1, timeout=0.1)
    with no_leaks():
        batches = iter(loader)
        with pytest.raises(TimeoutError, match="DataLoader"):
            next(batches)
        batches.close()


def test_read_ahead_stops_at_the_prefetch_factor(tmp_path):
    dataset = Mapped(50, lambda index: (tmp_path / str(index)).touch() or index)
    batches = iter(DataLoader(dataset, num_workers=1, prefetch_factor=3))
    next(batches)
    assert eventually((tmp_path / "3").exists)
    assert batches._session.pool.settle(60)
    assert len(list(tmp_path.iterdir())) == 4


def test_out_of_order_batches_pass_a_slow_one(tmp_path):
    def slow_first(index):
        assert index or eventually((tmp_path / "go").exists, 60)
        return index

    def build(workers):
        return iter(DataLoader(Mapped(9, slow_first), num_workers=workers, in_order=False))

    batches = build(2)
    early = lists(next(batches) for _ in range(4))
    state = batches.get_state()
    (tmp_path / "go").touch()
    resumed = build(0)
    resumed.set_state(state)
    assert [0] not in early
    assert sorted(early + lists(batches)) == sorted(early + lists(resumed)) == lists(build(0))


def test_abandoned_iterators_leave_counts_flat():
    with no_leaks():
        loader = DataLoader(np.arange(100), 2, num_workers=2)
        next(iter(loader))
        before = resources()
        for _ in range(300):
            assert next(iter(loader)).tolist() == [0, 1]
        assert eventually(lambda: all(n <= before[kind] for kind, n in resources().items()))
        del loader


def test_processes_outlast_an_epoch_briefly_but_the_dataset_is_sent_anew(monkeypatch):
    monkeypatch.setattr(idle, "LINGER_SECONDS", 60)
    loader = pid_loader()
    first = pids(loader)
    assert pids(loader) == first
    loader.dataset.function = lambda _: -1
    monkeypatch.setattr(idle, "LINGER_SECONDS", 0)
    assert pids(loader) == {-1}
    assert eventually(lambda: not any(map(psutil.pid_exists, first)))


def test_persistent_workers_last_until_the_loader_is_dropped(monkeypatch):
    monkeypatch.setattr(idle, "LINGER_SECONDS", 0)
    with no_leaks():
        loader = pid_loader(persistent_workers=True)
        first = pids(loader)
        next(iter(loader))
        assert pids(loader) == first
        del loader


def test_two_iterators_of_one_loader_do_not_mix():
    loader = DataLoader(np.arange(5), num_workers=1, persistent_workers=True)
    assert [int(a[0] + b[0]) for a, b in zip(loader, loader, strict=True)] == [0, 2, 4, 6, 8]


def test_a_persistent_iterable_dataset_starts_again_each_epoch():
    loader = DataLoader(Sharded(), 4, num_workers=2, persistent_workers=True)
    with warnings.catch_warnings(action="error"):
        next(iter(loader))
        assert lists(loader) == lists(loader) == [[0, 1, 2], [100, 101, 102, 103], [104, 105, 106]]


def test_an_iterable_dataset_that_ignores_its_worker_is_warned_of_once():
    loader = DataLoader({1, 2}, 2, num_workers=2)
    with pytest.warns(UserWarning, match="get_worker_info") as caught:
        assert lists(loader) == lists(loader) == [[1, 2], [1, 2]]
    assert len(caught) == 1
    assert get_worker_info() is None


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: DataLoader(5), "__getitem__ or __iter__"),
        (lambda: DataLoader(n for n in [1]), "generator would be empty"),
        (lambda: DataLoader([1], batch_size=0), "batch_size"),
        (lambda: DataLoader([1], num_workers=-1), "num_workers"),
        (lambda: DataLoader([1], timeout=1), "timeout"),
        (lambda: DataLoader([1], num_workers=1, prefetch_factor=0), "prefetch_factor"),
        (lambda: DataLoader(Sharded(), sampler=RandomSampler([1])), "iterable"),
        (lambda: setattr(DataLoader([1]), "batch_size", 2), "batch_size"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
