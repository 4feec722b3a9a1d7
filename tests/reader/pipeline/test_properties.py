"""Random pipelines: parallel equals sequential, and resuming anywhere equals not stopping."""

import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feedline import Pipeline
from tests.reader.pipeline.helpers import Counting, opaque, plain, resumed

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of equal seeds and uneven shards

quick = settings(max_examples=80, deadline=None, derandomize=True, database=None)


def fragile(x):
    if x % 5 == 3:
        raise ValueError(x)
    return x


def inner(x):
    return Pipeline.range(x, x + x % 4).shuffle(3, seed=1)


def buckets(p, n, _):
    rows = p.map(lambda x: np.full(1 + x % 3, x))
    return rows.bucket_by_sequence_length(len, [2, 3], [2, 1 + n, 3]).map(np.sum)


def windows(p, n, _):
    each = p.window(1 + n % 3, [1, 2, 5][n // 2], 1 + n % 2, drop_remainder=n == 3)
    return each.map(lambda window: window.reduce(0, lambda total, x: total + x))


def packed(p, n, _):
    documents = p.map(lambda x: np.full(x % 7, x))
    rows = documents.pack(1 + n, separator=[None, 1][n % 2], mark_boundaries=True)
    return rows.map(lambda row: sum(map(np.sum, row.values())))


def mixed(p, n, _):
    return Pipeline.sample_from_datasets([p, opaque(n), p.take(2)], [2, 1, n % 3], n, n == 4)


def doubled(elements):
    for x in elements:
        yield from (x, x)


class Pairs:
    """The sum of each element and the one before."""

    def __init__(self, elements):
        self.elements, self.last = elements, 0

    def __iter__(self):
        return self

    def __next__(self):
        before, self.last = self.last, next(self.elements)
        return before + self.last

    def get_state(self):
        return self.last

    def set_state(self, state):
        self.last = state


# Each turns integers into integers, given a small number and the options for parallel stages.
STEPS = {
    "map": lambda p, n, par: p.map(lambda x: x + n, **par),
    "random_map": lambda p, n, par: p.random_map(lambda x, rng: x + rng.integers(9), n, **par),
    "filter": lambda p, n, _: p.filter(lambda x: x % (n + 2) > 0),
    "flat_map": lambda p, n, _: p.flat_map(inner),
    "interleave": lambda p, n, par: p.interleave(inner, 1 + n, 1 + n % 2, **par),
    "shuffle": lambda p, n, _: p.shuffle(1 + n * n, seed=n),
    "repeat": lambda p, n, _: p.repeat(n % 3),
    "forever": lambda p, n, _: p.repeat().take(4 * n),
    "take": lambda p, n, _: p.take(3 * n),
    "skip": lambda p, n, _: p.skip(n),
    "shard": lambda p, n, _: p.shard(3, n % 3, remainder=["keep", "drop"][n // 3]),
    "pad": lambda p, n, _: p.shard(3, n % 3, remainder="pad"),
    "mark": lambda p, n, _: p.shard(3, n % 3, remainder="mark").map(lambda x, real: x * real),
    "batch": lambda p, n, _: p.batch(1 + n, drop_remainder=n % 2).map(np.sum),
    "unbatch": lambda p, n, _: p.batch(1 + n).unbatch(),
    "buckets": buckets,
    "enumerate": lambda p, n, _: p.enumerate(n).map(lambda i, x: i + x),
    "zip": lambda p, n, _: Pipeline.zip(p, p.skip(n % 2)).map(lambda a, b: a + 2 * b),
    "concatenate": lambda p, n, _: p.concatenate(p.take(n)),
    "take_while": lambda p, n, _: p.take_while(lambda x: x != 3 * n),
    "scan": lambda p, n, _: p.scan(n, lambda total, x: (total + x, total % 7)),
    "transform": lambda p, n, _: p.transform([Pairs, doubled][n % 2]),
    "window": windows,
    "group": lambda p, n, _: p.group_by_window(lambda x: x % 3, lambda _, w: w.skip(n % 2), 1 + n),
    "pack": packed,
    "mix": mixed,
    "nested": lambda p, n, _: Pipeline.from_generator(p),
    "cache": lambda p, n, _: p.cache(),
    "prefetch": lambda p, n, par: p.prefetch(-1 if par else 1 + n),
    "skip errors": lambda p, n, par: p.map(fragile, **par).ignore_errors(max_errors=None),
    "errors pass what is held": lambda p, n, par: (
        packed(windows(buckets(p.map(fragile, **par), n, par), n, par), n, par)
        .transform(Pairs)
        .scan(0, lambda total, x: (total + 1, x + total))
    ).ignore_errors(max_errors=None),
    "errors travel": lambda p, n, par: (
        p.map(fragile, **par).shuffle(2, seed=0).interleave(inner, 2, **par).batch(2).map(np.sum)
    ).ignore_errors(max_errors=None),
}

SOURCES = [Pipeline.range, opaque, lambda size: Pipeline.from_generator(Counting, args=[size])]

recipes = st.tuples(
    st.sampled_from(SOURCES),
    st.integers(0, 14),
    st.lists(st.tuples(st.sampled_from(sorted(STEPS)), st.integers(0, 5)), min_size=1, max_size=4),
)


def build(recipe, **parallel):
    source, size, steps = recipe
    pipeline = source(size)
    for name, number in steps:
        pipeline = STEPS[name](pipeline, number, parallel)
    return pipeline


def with_states(pipeline):
    iterator = iter(pipeline)
    elements, states = [], [iterator.get_state()]
    for element in iterator:
        elements.append(element)
        states.append(iterator.get_state())
    return plain(elements), states


@quick
@given(recipes)
def test_parallel_equals_sequential_down_to_its_states(recipe):
    elements, states = with_states(build(recipe))
    parallel_elements, parallel_states = with_states(build(recipe, num_parallel_calls=3))
    assert parallel_elements == elements
    assert [s["position"] for s in parallel_states] == [s["position"] for s in states]
    middle = len(elements) // 2
    assert plain(resumed(build(recipe, num_parallel_calls=2), states[middle])) == elements[middle:]


@settings(quick, max_examples=200)
@given(recipes)
def test_resuming_at_every_position_equals_not_stopping(recipe):
    length = check_resume(lambda: build(recipe))
    # As in tf.data, a stream that is repeated for ever is taken to have an element.
    assert build(recipe).cardinality() in (length, -2) or "forever" in dict(recipe[2])


def check_resume(make):
    """From every position, a new pipeline gives the rest and then the same next pass."""
    pipeline = make()
    elements, states = with_states(pipeline)
    next_pass = plain(pipeline)
    assert json.loads(json.dumps(states)) == states
    for count, state in enumerate(states[:40]):
        fresh = make()
        iterator = resumed(fresh, state)
        assert plain(iterator) == elements[count:]
        assert iterator.get_state() == states[-1]
    assert plain(fresh) == next_pass
    return len(elements)


@settings(quick, max_examples=30)
@given(st.sampled_from([Pipeline.range, opaque]), st.integers(0, 30), st.booleans())
def test_unordered_stages_resume_without_loss_or_repeat(source, stop, interleaved):
    def build_unordered():
        options = {"num_parallel_calls": 3, "deterministic": False}
        pipeline = source(30).interleave(inner, 3, **options) if interleaved else source(30)
        return pipeline.map(lambda x: x, **options)

    iterator = iter(build_unordered())
    seen = [next(iterator) for _ in range(stop)]
    seen += resumed(build_unordered(), iterator.get_state())
    assert Counter(seen) == Counter(source(30).flat_map(inner) if interleaved else range(30))


@quick
@given(st.integers(0, 20), st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=4))
def test_choosing_indices_equals_reading_in_order(size, steps):
    names = ["repeat", "forever", "take", "skip", "shard", "mark"]
    steps = [("enumerate", 1), *((names[which], number) for which, number in steps)]
    assert plain(build((Pipeline.range, size, steps))) == plain(build((opaque, size, steps)))
