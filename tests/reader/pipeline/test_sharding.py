import pytest

from feedline import Pipeline
from tests.reader.pipeline.helpers import (
    failing_on,
    on_ranks,
    opaque,
    plain,
    resumed,
    state_after,
)

sizes = pytest.mark.parametrize("size", [10, 2])


@sizes
def test_ranks_take_equal_steps_and_miss_nothing(size):
    shards = list(map(plain, on_ranks(3, lambda: Pipeline.range(size).shard())))
    assert {len(shard) for shard in shards} == {-(-size // 3)}
    assert {x for shard in shards for x in shard} == set(range(size))


@sizes
@pytest.mark.parametrize("source", [Pipeline.range, opaque])
def test_evaluation_counts_each_sample_once(source, size):
    shards = list(map(plain, on_ranks(3, lambda: source(size).shard(remainder="mark"))))
    assert len({len(shard) for shard in shards}) == 1
    assert sorted(x for shard in shards for x, real in shard if real) == list(range(size))


def test_an_unsized_source_needs_a_policy_or_a_step_count():
    with pytest.raises(ValueError, match="remainder='drop'"):
        opaque(10).shard()
    dropped = on_ranks(3, lambda: opaque(10).shard(remainder="drop"))
    assert list(map(list, dropped)) == [[0, 3, 6], [1, 4, 7], [2, 5, 8]]
    counted = on_ranks(2, lambda: opaque(3).repeat().shard().take(2))
    assert list(map(list, counted)) == [[0, 2], [1, 0]]


def test_ranks_must_shuffle_alike():
    with pytest.raises(ValueError, match="without a seed"):
        on_ranks(2, lambda: Pipeline.range(9).shuffle(9).map(abs).shard())


def test_unseeded_shuffles_inside_a_flat_map_agree_across_ranks():
    def build():
        lanes = Pipeline.range(2).flat_map(lambda n: Pipeline.range(n, 40, 2).shuffle(20))
        return lanes.shard(remainder="keep")

    assert sorted(x for rank in on_ranks(3, build) for x in rank) == list(range(40))


def test_skipping_bad_samples_keeps_the_steps_equal():
    def build():
        return Pipeline.range(12).shard().map(failing_on(0, 10)).ignore_errors().batch(2)

    first, second = on_ranks(2, build)
    assert plain(first) == [[2, 4], [6, 8], [2, 4]]
    assert len(first) == len(second) == len(list(second)) == 3
    assert first.stats().skipped == 2
    assert plain(resumed(first, state_after(first, 2))) == [[2, 4]]


def test_a_shard_with_nothing_good_is_an_error():
    first, _ = on_ranks(2, lambda: Pipeline.range(2).shard().map(failing_on(0)).ignore_errors())
    with pytest.raises(RuntimeError, match="Every element"):
        list(first)


def noise(x, rng):
    return x + rng.random()


RECIPES = {
    "plain": lambda p, size: p.shard().batch(size),
    "drawn": lambda p, size: p.shard().random_map(noise, 1, 2).batch(size).prefetch(2),
    "repeat first": lambda p, size: p.skip(1).repeat(2).take(42).shard().map(abs).batch(size),
    "repeat between": lambda p, size: p.shard().repeat(2).batch(size),
    "repeat last": lambda p, size: p.shard().batch(size).repeat().take(7),
    "stream": lambda p, size: p.filter(bool).take(18).shard(remainder="drop").batch(size),
}


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize(("before", "after"), [(2, 3), (3, 1), (1, 6)])
def test_another_number_of_ranks_resumes_with_the_same_global_batches(recipe, before, after):
    def group(size):
        return on_ranks(size, lambda: RECIPES[recipe](Pipeline.range(24).shuffle(24, 0), 6 // size))

    def global_batches(iterables):
        steps = zip(*map(plain, iterables), strict=True)
        return [sorted(x for batch in step for x in batch) for step in steps]

    expected = global_batches(group(before))
    for step in range(len(expected) + 1):
        state = state_after(group(before)[0], step)
        assert global_batches(resumed(rank, state) for rank in group(after)) == expected[step:]


@pytest.mark.parametrize(
    "build",
    [
        lambda size: Pipeline.range(24).shard().batch(2),
        lambda size: Pipeline.range(24).shard().shuffle(4, seed=0).batch(6 // size),
        lambda size: Pipeline.range(24).shard().filter(bool).batch(6 // size),
        lambda size: Pipeline.range(24).shard(),
    ],
)
def test_a_resume_that_cannot_be_exact_is_refused(build):
    state = state_after(on_ranks(2, lambda: build(2))[0], 1)
    with pytest.raises(ValueError, match="shards"):
        next(resumed(on_ranks(3, lambda: build(3))[0], state))
