"""A stored state that has been changed gives the right batches or a ValueError, and at once."""

import copy
import itertools
import json
import random

import numpy as np
import pytest

from feedline import DataLoader, DistributedSampler, Pipeline, WeightedRandomSampler
from feedline.reader.feeding import FeedReader, Slot
from tests.reader.loader.datasets import Sharded, lists
from tests.reader.loader.test_resume import resume, state_after

ODD = [None, True, -1, 0, 1, 3, 2**31, 2**64, 10**400, 1.5, float("nan"), "", "7", [], [[]], {}]


class Endless:
    def __iter__(self):
        return itertools.cycle(range(5))


LOADERS = {
    "shuffle": lambda: DataLoader(range(12), 2, shuffle=True, generator=np.random.RandomState(0)),
    "ranks": lambda: DataLoader(range(13), sampler=DistributedSampler(range(13), 2, 1)),
    "weights": lambda: DataLoader(range(3), sampler=WeightedRandomSampler([1, 2, 3], 8)),
    "list": lambda: DataLoader(range(9), sampler=[8, 1, 5, 3, 2]),
    "stream": lambda: DataLoader(Sharded(), 1),
}
ENDLESS = {
    "endless sampler": lambda: DataLoader(range(5), sampler=Endless()),
    "endless stream": lambda: DataLoader(Endless()),
}


def places(value):
    """(container, key) for everything in `value`, at any depth."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def changed(state, count):
    """Copies of `state`, each with one part replaced, removed or doubled."""
    rng = random.Random(0)
    for _ in range(count):
        mutant = copy.deepcopy(state)
        container, key = rng.choice(list(places(mutant)))
        if (chance := rng.random()) < 0.15:
            del container[key]
        else:
            container[key] = [container[key]] * 2 if chance < 0.25 else rng.choice(ODD)
        yield mutant


def some(batches):
    return lists(itertools.islice(batches, 20))


@pytest.mark.parametrize("build", (LOADERS | ENDLESS).values(), ids=LOADERS | ENDLESS)
def test_a_changed_state_is_refused_or_makes_no_difference(build):
    original = iter(build())
    next(original), next(original)
    state, rest, refused = json.loads(json.dumps(original.get_state())), some(original), 0
    for mutant in changed(state, 200):
        batches = iter(build())
        try:
            batches.set_state(mutant)
        except ValueError:
            refused += 1
        else:
            assert some(batches) == rest, mutant
    assert refused > 150


@pytest.mark.parametrize("build", LOADERS.values(), ids=LOADERS)
def test_a_changed_state_without_a_digest_is_refused_or_is_another_position(build):
    """Version 0.1.0 wrote none, so there one count passes for another."""
    whole = len(list(build()))
    state, _ = state_after(build(), 2)
    del state["digest"]
    for mutant in changed(state, 200):
        try:
            rest = resume(build(), mutant)
        except ValueError:
            continue
        taken = np.sum(mutant["taken"]) + len(mutant.get("early", ()))
        assert len(rest) == max(whole - taken, 0), mutant


def test_a_stream_that_has_shrunk_is_an_error():
    state, _ = state_after(DataLoader(set(range(9))), 7)
    with pytest.raises(ValueError, match="ends 4 batches before"):
        resume(DataLoader(set(range(3))), state)


def test_a_reader_passes_on_its_sources_verdict():
    def reader():
        made = FeedReader([Slot("x", (-1,), "int64")], 2, name="numbers")
        made.set_batches(DataLoader(range(6), 2, shuffle=True, collate_fn=lambda rows: [rows]))
        return made

    def rest(of):
        return [of.take().arrays[0].tolist() for _ in range(2)]

    original = reader()
    original.start()
    original.take()
    state, expected = original.get_state(), rest(original)
    others = [*ODD, iter(Pipeline.range(3)).get_state()]
    for mutant in [*changed(state, 100), *others]:
        restarted = reader()
        try:
            restarted.set_state(mutant)
        except ValueError:
            continue
        restarted.start()
        assert rest(restarted) == expected, mutant
