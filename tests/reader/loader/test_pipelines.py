"""A Pipeline as a DataLoader's dataset behaves as it does alone."""

import warnings

import pytest

from feedline import DataLoader, Pipeline, get_worker_info
from tests.reader.loader.datasets import lists
from tests.reader.loader.test_resume import resume, state_after


def shuffled(seed=1):
    return Pipeline.range(10).shuffle(10, seed)


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (1, True), (2, False)])
def test_each_epoch_is_the_pass_that_it_would_be_alone(workers, persistent):
    alone, pipeline = shuffled().batch(4), shuffled()
    loader = DataLoader(pipeline, 4, num_workers=workers, persistent_workers=persistent)
    with warnings.catch_warnings(action="error"):
        passes = [lists(loader) for _ in range(3)]
    assert passes == [lists(alone) for _ in range(3)]
    pipeline.set_epoch(1)
    assert lists(loader) == passes[1]


@pytest.mark.parametrize("workers", [(0, 2), (1, 0)])
def test_it_resumes_on_any_worker_count_and_later_epochs_follow(workers):
    original, restarted = (DataLoader(shuffled(None), 4, num_workers=n) for n in workers)
    for count in range(4):
        state, rest = state_after(original, count)
        assert resume(restarted, state) == rest
        assert lists(restarted) == lists(original)


def test_the_past_is_not_read_again():
    read = []
    loader = DataLoader(Pipeline.range(9).map(lambda x: read.append(x) or x), 3)
    state, _ = state_after(loader, 2)
    read.clear()
    assert resume(loader, state) == [read] == [[6, 7, 8]]


def test_one_that_splits_itself_runs_in_every_worker():
    def own_part():
        info = get_worker_info()
        return range(info.id, 10, info.num_workers)

    loader = DataLoader(Pipeline.from_generator(own_part), 2, num_workers=2)
    whole = [[0, 2], [1, 3], [4, 6], [5, 7], [8], [9]]
    for count in range(6):
        state, rest = state_after(loader, count)
        assert resume(loader, state) == rest == whole[count:]
