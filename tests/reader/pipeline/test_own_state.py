"""Sources that keep their own position: a user's, and a pipeline inside from_generator."""

import random
from itertools import islice

import numpy as np
import pytest

from feedline import DataLoader, Pipeline
from tests.reader.pipeline.helpers import Counting, plain, resumed, state_after


class Pages:
    """Keeps the state itself, and has a generator for an iterator."""

    def __init__(self):
        self.state, self.read = {"next": 0}, []

    def __iter__(self):
        while self.state["next"] < 9:
            self.read.append(self.state["next"])
            self.state["next"] += 1
            yield self.read[-1]

    def get_state(self):
        return self.state

    def set_state(self, state):
        self.state = state

    def set_epoch(self, epoch):
        self.epoch = epoch


def test_a_source_with_a_state_reads_nothing_again_whatever_was_read_ahead():
    state, pages = state_after(Pipeline.from_generator(Pages()).prefetch(4), 5), Pages()
    assert list(resumed(Pipeline.from_generator(pages), state)) == pages.read == [5, 6, 7, 8]


def test_set_epoch_reaches_the_source():
    pages = Pages()
    Pipeline.from_generator(pages).batch(2).set_epoch(3)
    assert pages.epoch == 3


def test_an_iterator_with_a_state_starts_again_for_each_pass():
    assert list(Pipeline.from_generator(Counting(2)).repeat(2)) == [0, 1, 0, 1]


def test_a_count_saved_by_the_first_release_is_replayed():
    state = {"version": 1, "pipeline": "from_generator", "seeds": [], "position": 7}
    assert list(resumed(Pipeline.from_generator(Pages()), state)) == [7, 8]


def holding(value):
    pages = Pages()
    pages.state["value"] = value
    return pages


def test_a_state_comes_back_with_its_types():
    generators = random.Random(0).getstate(), np.random.default_rng(0).bit_generator.state
    value = [generators, {1: b"\0", (2,): {3.5}}, np.eye(2, dtype="f2"), np.int8(3), None]
    pages = Pages()
    next(
        resumed(
            Pipeline.from_generator(pages), state_after(Pipeline.from_generator(holding(value)), 1)
        )
    )
    assert repr(pages.state["value"]) == repr(value)


@pytest.mark.parametrize("value", [object(), lambda: 0])
def test_a_state_that_is_not_data_fails_only_when_it_is_saved(value):
    iterator = iter(Pipeline.from_generator(holding(value)))
    assert len(list(iterator)) == 9
    with pytest.raises(TypeError, match=r"state of from_generator\(Pages\) cannot be saved"):
        iterator.get_state()


def shuffled(seed=0):
    return Pipeline.range(10).shuffle(10, seed=seed)


def test_a_nested_pipeline_takes_a_pass_each_time_that_it_is_read():
    alone, outer = shuffled(), Pipeline.from_generator(shuffled()).repeat(2)
    passes = [x for _ in range(4) for x in alone]
    assert list(outer) + list(outer) == passes
    outer.set_epoch(1)
    assert list(outer) == passes[20:]
    assert list(Pipeline.from_generator(shuffled()).repeat().take(40)) == passes


@pytest.mark.parametrize("count", [0, 1, 13])
@pytest.mark.parametrize("seed", [0, None])
def test_a_nested_pipeline_resumes_in_a_later_pass(count, seed):
    def build():
        return Pipeline.from_generator(shuffled(seed)).repeat(2).shuffle(5, seed=1)

    first, second = build(), build()
    list(first)
    iterator = iter(first)
    list(islice(iterator, count))
    assert list(resumed(second, iterator.get_state())) == list(iterator)
    assert list(second) == list(first)


def test_a_nested_pipeline_takes_old_states_and_refuses_another_pipelines():
    outer = Pipeline.from_generator(shuffled())
    state = {"version": 1, "pipeline": "from_generator", "seeds": [], "position": 7}
    assert list(resumed(outer, state)) == list(shuffled())[7:]
    with pytest.raises(ValueError, match="different pipeline"):
        resumed(outer, state_after(Pipeline.from_generator(shuffled().skip(1)), 1))


def test_a_nested_loader_resumes_in_a_later_epoch():
    def build():
        return Pipeline.from_generator(DataLoader(range(10), 2, shuffle=True)).repeat(3)

    iterator = iter(build())
    list(islice(iterator, 7))
    assert plain(resumed(build(), iterator.get_state())) == plain(iterator)


@pytest.mark.parametrize(
    ("join", "taken"),
    [
        (lambda a: a.concatenate(a), [0, 1]),
        (lambda a: a.repeat(2).concatenate(a), [0, 1, 2]),
        (lambda a: Pipeline.zip(a, a), [(0, 1)]),
        (lambda a: Pipeline.zip(a.repeat(2), a.repeat(2)), [(0, 1), (2, 3)]),
        (lambda a: Pipeline.from_generator(Pipeline.zip(a, a)).repeat(2), [(0, 1), (2, 3)]),
    ],
)
def test_each_branch_takes_its_own_pass_of_a_nested_pipeline(join, taken):
    alone, inner = shuffled(), shuffled()
    passes, taken = np.array([list(alone) for _ in range(9)]), np.array(taken)
    outer = join(Pipeline.from_generator(inner))
    for first in 0, taken.size:
        iterator = iter(outer)
        begun = list(islice(iterator, 3))
        rest = resumed(join(Pipeline.from_generator(shuffled())), iterator.get_state())
        expected = np.concatenate([passes[first + each].T for each in taken])
        np.testing.assert_array_equal([*begun, *rest], expected)
        np.testing.assert_array_equal([*begun, *iterator], expected)
    assert list(inner) == passes[2 * taken.size].tolist()


@pytest.mark.parametrize("count", [0, 12, 15])
def test_a_partly_read_loop_takes_only_the_passes_that_it_read(count):
    def build():
        return Pipeline.from_generator(shuffled()).repeat().take(15)

    alone, first, second = shuffled(), build(), build()
    passes = [x for _ in range(4) for x in alone]
    iterator = iter(first)
    begun = list(islice(iterator, count))
    rest = list(resumed(second, iterator.get_state()))
    assert begun + rest == begun + list(iterator) == passes[:15]
    assert list(first) == list(second) == passes[20:35]
