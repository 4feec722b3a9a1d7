import json
import random
import subprocess
import sys

import numpy as np
import pytest

from feedline import BatchSampler, DataLoader, DistributedSampler, WeightedRandomSampler
from tests.reader.loader.datasets import Mapped, Sharded, lists, noise

ROWS = np.arange(10)


def state_after(loader, count):
    batches = iter(loader)
    for _ in range(count):
        next(batches)
    return json.loads(json.dumps(batches.get_state())), lists(batches)


def resume(loader, state):
    batches = iter(loader)
    batches.set_state(state)
    return lists(batches)


@pytest.mark.parametrize(
    "build",
    [
        lambda: DataLoader(ROWS, 3),
        lambda: DataLoader(ROWS, 3, shuffle=True),
        lambda: DataLoader(list(ROWS), None, shuffle=True, generator=np.random.RandomState()),
        lambda: DataLoader(ROWS, 3, True, drop_last=True, generator=np.random.default_rng()),
        lambda: DataLoader(ROWS, 2, sampler=WeightedRandomSampler(ROWS, 7)),
        lambda: DataLoader(ROWS, batch_sampler=BatchSampler([4, 1, 1, 8, 0], 2, False)),
        lambda: DataLoader(Sharded(), 2),
    ],
)
def test_resuming_anywhere_equals_not_stopping(build):
    for count in range(len(list(build())) + 1):
        original, restarted = build(), build()
        list(original)
        state, rest = state_after(original, count)
        assert resume(restarted, state) == rest
        assert lists(restarted) == lists(original)
        assert len(json.dumps(state)) < 300


def test_random_augmentation_resumes_on_another_worker_count():
    original, restarted = (DataLoader(Mapped(12, noise), 2, True, num_workers=n) for n in (2, 1))
    for count in (0, 1, 5, 6):
        state, rest = state_after(original, count)
        assert resume(restarted, state) == rest
        assert lists(restarted) == lists(original)


def test_a_new_process_continues_from_the_state():
    state, rest = state_after(DataLoader(range(10), 2, shuffle=True, num_workers=1), 2)
    program = (
        "import feedline; batches = iter(feedline.DataLoader(range(10), 2, shuffle=True)); "
        f"batches.set_state({state}); print([batch.tolist() for batch in batches])"
    )
    assert json.loads(subprocess.check_output([sys.executable, "-c", program])) == rest


@pytest.mark.parametrize("workers", [0, 1])
def test_consumed_samples_are_not_read_again(workers, tmp_path):
    state, _ = state_after(DataLoader(ROWS, 2), 3)
    dataset = Mapped(10, lambda index: (tmp_path / str(index)).touch() or index)
    assert resume(DataLoader(dataset, 2, num_workers=workers), state) == [[6, 7], [8, 9]]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["6", "7", "8", "9"]


def test_an_iterable_dataset_resumes_only_on_its_worker_count():
    loader = DataLoader(Sharded(), 2, num_workers=2, persistent_workers=True)
    for count in range(7):
        state, rest = state_after(loader, count)
        assert resume(loader, state) == rest
    with pytest.raises(ValueError, match="num_workers"):
        resume(DataLoader(Sharded(), 2), state)


def test_two_ranks_resume_on_three_with_the_same_global_batches():
    def loaders(size):
        samplers = [DistributedSampler(range(36), size, rank) for rank in range(size)]
        return [DataLoader(range(36), 6 // size, sampler=sampler) for sampler in samplers]

    def merged(shares):
        return [sorted(np.concatenate(step)) for step in zip(*shares, strict=True)]

    before = loaders(2)
    for loader in before:
        loader.sampler.set_epoch(4)
    states, rests = zip(*(state_after(loader, 2) for loader in before), strict=True)
    assert merged([resume(loader, states[0]) for loader in loaders(3)]) == merged(rests)


def test_a_state_that_does_not_fit_is_refused_and_changes_nothing():
    state, _ = state_after(DataLoader(ROWS, 2, shuffle=True), 1)
    others = [DataLoader(ROWS, 2), DataLoader(ROWS, 3, True), DataLoader(ROWS[1:], 2, True)]
    wrong = [iter(loader).get_state() for loader in others]
    wrong += [None, {}, state | {"version": 2}, state | {"taken": -1}, state | {"taken": 99}]
    wrong += [state | {"randomness": ["x"]}, {key: state[key] for key in ("version", "loader")}]
    batches, twin = (iter(DataLoader(ROWS, 2, shuffle=True, generator=1)) for _ in range(2))
    next(batches)
    for bad in wrong:
        with pytest.raises(ValueError, match="DataLoader"):
            batches.set_state(bad)
    assert lists(batches) == lists(twin)[1:]


def test_a_sampler_that_cannot_repeat_its_order_is_refused():
    class Unseeded:
        def __iter__(self):
            return iter(random.sample(range(1000), 1000))

    loader = DataLoader(range(1000), 10, sampler=Unseeded())
    with pytest.raises(ValueError, match="another order"):
        resume(loader, state_after(loader, 3)[0])
