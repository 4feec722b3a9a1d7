from collections import Counter

import numpy as np
import pytest

from feedline import Pipeline
from tests.reader.pipeline.helpers import on_ranks, opaque, plain, resumed, state_after

sources = pytest.mark.parametrize("source", [Pipeline.range, opaque])


def draw(_, rng):
    return rng.random()


@sources
@pytest.mark.parametrize("buffer_size", [2, 256, 5000])
def test_a_long_shuffle_keeps_to_its_window_and_resumes(source, buffer_size):
    pipeline = source(50_000).shuffle(buffer_size, seed=3, reshuffle_each_iteration=False)
    order = np.array(list(pipeline))
    assert np.array_equal(np.sort(order), np.arange(50_000))
    assert (order - np.arange(50_000)).max() == buffer_size - 1
    assert list(resumed(pipeline, state_after(pipeline, 41_000))) == order[41_000:].tolist()


@sources
@pytest.mark.parametrize(("buffer_size", "orders"), [(3, 6), (2, 4)])
def test_every_possible_order_is_equally_likely(source, buffer_size, orders):
    laps = source(3).shuffle(buffer_size, seed=0).repeat(200 * orders).batch(3)
    counts = Counter(map(tuple, plain(laps)))
    assert len(counts) == orders
    assert all(150 < count < 250 for count in counts.values())


def test_an_endless_source_shuffles_in_bounded_memory():
    first = plain(Pipeline.range(10**15).shuffle(10, seed=0).skip(10**12).take(50))
    assert len(set(first)) == 50
    assert all(abs(value - 10**12) < 500 for value in first)


@sources
def test_neighbouring_seeds_share_no_pass(source):
    pipelines = [source(30).shuffle(30, seed=seed) for seed in (1, 2)]
    assert len({tuple(pipeline) for pipeline in pipelines for _ in range(3)}) == 6


def test_a_stage_added_inside_the_epoch_loop_still_reshuffles():
    shuffled = Pipeline.range(30).shuffle(30, seed=1)
    assert plain(shuffled.batch(30)) != plain(shuffled.batch(30))


@sources
def test_a_frozen_shuffle_splits_cleanly_without_a_seed(source):
    shuffled = source(30).shuffle(30, reshuffle_each_iteration=False)
    assert sorted([*shuffled.take(20), *shuffled.skip(20)]) == list(range(30))


@sources
def test_draws_differ_by_sample_pass_lap_and_rank(source):
    def build():
        return source(8).shard(remainder="keep").random_map(draw, seed=1, num_parallel_calls=4)

    draws = [value for rank in on_ranks(2, build) for _ in range(2) for value in rank.repeat(2)]
    assert len(set(draws)) == len(draws) == 32


def test_draws_are_the_same_on_any_workers():
    options = [{}, {"num_parallel_calls": 8}, {"num_parallel_calls": 2, "backend": "process"}]
    runs = [list(Pipeline.range(40).random_map(draw, 5, **each).shuffle(9, 1)) for each in options]
    assert runs[0] == runs[1] == runs[2]


def test_random_map_passes_a_tuple_whole():
    pairs = Pipeline.from_tensor_slices(([1], [2])).random_map(lambda pair, rng: sum(pair))
    assert list(pairs) == [3]


@pytest.mark.parametrize("source", [Pipeline.range, opaque])
def test_set_epoch_pins_the_pass_that_counting_would_reach(source):
    def build():
        return source(20).shuffle(20, seed=0).random_map(lambda x, rng: x + rng.random(), seed=1)

    counted, pinned = build(), build()
    passes = [list(counted) for _ in range(3)]
    for epoch in 2, 0, 1:
        pinned.set_epoch(epoch)
        next(iter(pinned))
        assert list(pinned) == list(pinned.prefetch(1)) == passes[epoch]
    with pytest.raises(ValueError, match="epoch must be 0 or more"):
        pinned.set_epoch(-1)
