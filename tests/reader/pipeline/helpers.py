import json

import numpy as np

from feedline import Pipeline
from feedline.reader import ranks
from feedline.reader.nest import map_leaves


def plain(elements):
    """Elements as Python values, which compare with ==."""
    return [map_leaves(lambda leaf: np.asarray(leaf).tolist(), element) for element in elements]


def opaque(count):
    """Like range(count), but with no random access and no known length."""
    return Pipeline.from_generator(range(count))


def resumed(pipeline, state):
    iterator = iter(pipeline)
    iterator.set_state(json.loads(json.dumps(state)))
    return iterator


def state_after(pipeline, count):
    with iter(pipeline) as iterator:
        for _ in range(count):
            next(iterator)
        return iterator.get_state()


def on_ranks(size, build):
    """What `build()` gives on each rank of a group."""
    built = []
    try:
        for rank in range(size):
            ranks.set_group(ranks.Ranks(rank, size))
            built.append(build())
    finally:
        ranks.set_group(None)
    return built


def failing_on(*bad):
    def check(x):
        if x in bad:
            raise ValueError(f"{x} is unreadable")
        return x

    return check


class Counting:
    """Like iter(range(count)), with a state."""

    def __init__(self, count):
        self.count, self.taken = count, 0

    def __iter__(self):
        return self

    def __next__(self):
        if self.taken >= self.count:
            raise StopIteration
        self.taken += 1
        return self.taken - 1

    def get_state(self):
        return self.taken

    def set_state(self, state):
        self.taken = state
