"""A state or a cache file that has been changed gives the right elements or a ValueError."""

import copy
import pickle
import random
from contextlib import suppress
from itertools import count, islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feedline import Pipeline
from tests.reader.pipeline.helpers import opaque, plain, resumed, state_after
from tests.reader.pipeline.test_properties import build, quick, recipes, with_states

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of equal seeds and uneven shards

JUNK = [None, -3, -1, 0, 1, 2, 7, 2**62, 2**70, 1.5, True, "", "x", "ff", [], [1, 2], [None], {}]


def mutated(value, rng):
    """`value` with one part replaced, dropped, doubled or moved by one."""
    if isinstance(value, list) and value and rng.random() < 0.85:
        at = rng.randrange(len(value))
        middle = rng.choices([[mutated(value[at], rng)], [], [value[at]] * 2], [10, 1, 1])[0]
        return [*value[:at], *middle, *value[at + 1 :]]
    if type(value) is int and rng.random() < 0.5:
        return value + rng.choice([-1, 1])
    return copy.deepcopy(rng.choice(JUNK))


def without_checksum(state):
    return {key: value for key, value in state.items() if key != "checksum"}


@settings(quick, max_examples=100)
@given(recipes, st.integers(0, 2**32))
def test_a_mutated_state_gives_the_right_elements_or_a_value_error(recipe, seed):
    rng, pipeline = random.Random(seed), build(recipe)
    elements, states = with_states(pipeline)
    for _ in range(12):
        count = rng.randrange(len(states))
        key = rng.choice([*states[count], *["position"] * 10])
        state = {**states[count], key: mutated(states[count][key], rng)}
        with suppress(ValueError):
            assert plain(resumed(pipeline, state)) == elements[count:]
        with suppress(ValueError):  # it may now be another sound position, or another pass
            rest = islice(resumed(pipeline, without_checksum(state)), 10_000)
            assert sum(1 for _ in rest) < 10_000


@pytest.mark.parametrize("position", [-3, 3, 12, 2**70, "x", [1, 2], 2.0, True, {}])
def test_an_impossible_position_is_refused_at_once_without_a_checksum(position):
    iterator = iter(Pipeline.range(10).shuffle(10, seed=0).batch(2))
    next(iterator)
    with pytest.raises(ValueError, match="damaged"):
        iterator.set_state({**without_checksum(iterator.get_state()), "position": position})
    assert len(list(iterator)) == 4


def test_a_seeded_stage_refuses_another_seed():
    pipeline = Pipeline.range(9).shuffle(9, seed=5)
    with pytest.raises(ValueError, match="the seed 5"):
        resumed(pipeline, {**without_checksum(state_after(pipeline, 1)), "seeds": [[6, 0]]})


def nested(depth, width=1):
    value = []
    for _ in range(depth):
        value = [value] * width
    return value


@pytest.mark.parametrize("key", ["position", "seeds", "pipeline", "version", "checksum", "other"])
def test_deep_wide_and_circular_values_are_refused(key):
    circle = []
    circle.append(circle)
    iterator = iter(opaque(3))
    for value in nested(50_000), nested(3, 2000), circle, "x" * (1 << 27):
        with pytest.raises(ValueError, match="state") as caught:
            iterator.set_state({**iterator.get_state(), key: value})
        assert len(str(caught.value)) < 10_000


def cached(path):
    return Pipeline.range(6).map(lambda x: {"x": [int(x)] * 3}).cache(path)


def write_version_1(path, *pickles):
    header = b"feedline cache 1 range(0, 6).map None\n"
    path.write_bytes(b"".join([header, *pickles, pickle.dumps(None)]))


def test_a_mutated_cache_gives_the_right_elements_or_a_value_error(tmp_path):
    path, rng = tmp_path / "cache", random.Random(0)
    elements = list(cached(path))
    whole = path.read_bytes()
    for _ in range(300):
        at = rng.randrange(len(whole))
        path.write_bytes(
            whole[:at] + rng.randbytes(rng.randrange(3)) + whole[at + rng.randrange(9) :]
        )
        with suppress(ValueError):
            assert list(cached(path)) == elements


def test_a_cache_of_version_1_still_opens(tmp_path):
    shared = ["a"]
    items = [({"x": (shared, shared), "set": {1}}, 1), ({"x": b"b" * 100_000}, -1)]
    write_version_1(tmp_path / "cache", *(pickle.dumps(item, 5) for item in items))
    assert list(cached(tmp_path / "cache")) == [element for element, _ in items]


@pytest.mark.parametrize(
    "data",
    [
        b"\x80\x05}" + b")" + b"\x85" * 300_000 + b"K\x01s.",
        b"\x80\x05\x8e" + (1 << 50).to_bytes(8, "little"),
        b"\x80\x05Nr\xff\xff\xff\x7f.",
        pickle.dumps(3, 5),
    ],
    ids=["deep key", "huge length", "huge memo", "not a pair"],
)
def test_a_damaged_cache_of_version_1_is_refused(tmp_path, data):
    write_version_1(tmp_path / "cache", data)
    with pytest.raises(ValueError, match="damaged"):
        list(cached(tmp_path / "cache"))


def test_a_count_that_could_never_be_read_again_is_refused():
    endless = Pipeline.from_generator(count)
    for pipeline, position in (endless, 10**15), (endless.shuffle(4, seed=0), [10**15, 1, 1]):
        state = state_after(pipeline, 3) | {"position": position}
        del state["checksum"]  # as 0.1.0 saved it
        with pytest.raises(ValueError, match="damaged"):
            iter(pipeline).set_state(state)
