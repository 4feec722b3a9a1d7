import numpy as np
import pytest

from feedline import (
    BatchSampler,
    DistributedSampler,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)
from feedline.reader import ranks


@pytest.mark.parametrize("seeded", [int, np.random.default_rng, np.random.RandomState])
def test_a_seed_gives_the_same_run_of_different_epochs(seeded):
    one, other = (RandomSampler(range(50), generator=seeded(3)) for _ in range(2))
    first, second = list(one), list(one)
    assert [list(other), list(other)] == [first, second]
    assert sorted(first) == sorted(second) == list(range(50)) != first != second


def test_more_samples_than_the_dataset_has():
    passes = list(RandomSampler(range(4), num_samples=10, generator=0))
    assert (sorted(passes[:4]), sorted(passes[4:8]), len(passes)) == ([0, 1, 2, 3],) * 2 + (10,)
    drawn = list(RandomSampler(range(100), replacement=True, generator=0))
    assert len(set(drawn)) < len(drawn) == 100


def test_subset_and_weighted_samplers():
    assert sorted(SubsetRandomSampler([9, 4, 7])) == [4, 7, 9]
    counts = np.bincount(list(WeightedRandomSampler([1, 0, 3], 4000, generator=0)))
    np.testing.assert_allclose(counts, [1000, 0, 3000], rtol=0.1)
    assert sorted(WeightedRandomSampler([1, 0, 3], 2, replacement=False)) == [0, 2]


@pytest.mark.parametrize(("drop_last", "sizes"), [(False, [4, 4, 2]), (True, [4, 4])])
def test_the_tail_is_kept_unless_dropped(drop_last, sizes):
    batches = BatchSampler(SequentialSampler(range(10)), 4, drop_last)
    assert [len(batch) for batch in batches] == sizes
    assert len(batches) == len(sizes)


@pytest.mark.parametrize("count", [0, 2, 9, 10])
def test_training_shares_are_equal_and_evaluation_shares_exact(count):
    def shares(**options):
        samplers = [DistributedSampler(range(count), 3, rank, **options) for rank in range(3)]
        assert [len(sampler) for sampler in samplers] == [len([*sampler]) for sampler in samplers]
        return [list(sampler) for sampler in samplers]

    assert {len(share) for share in shares()} == {-(-count // 3)}
    assert {len(share) for share in shares(drop_last=True)} == {count // 3}
    assert sorted(index for share in shares(pad=False) for index in share) == list(range(count))


def test_the_share_defaults_to_this_process(monkeypatch):
    monkeypatch.setattr(ranks, "_group", ranks.Ranks(1, 3, 1))
    assert list(DistributedSampler(range(9), shuffle=False)) == [1, 4, 7]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: RandomSampler([]), "empty"),
        (lambda: RandomSampler([1], num_samples=0), "num_samples"),
        (lambda: RandomSampler([1], generator="seed"), "generator"),
        (lambda: RandomSampler([1], 5), "replacement"),
        (lambda: WeightedRandomSampler([1, np.nan], 1), "weights"),
        (lambda: WeightedRandomSampler([1, 0], 2, replacement=False), "positive weights"),
        (lambda: DistributedSampler([1], 2, 2), "rank"),
        (lambda: BatchSampler([1], 0, False), "batch_size"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_a_subset_may_be_of_any_keys():
    keys = [("a", 1), ("b", 2), "c"]
    assert set(SubsetRandomSampler(keys)) == set(keys)
