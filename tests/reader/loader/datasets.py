import random

import numpy as np

from feedline import get_worker_info


class Mapped:
    def __init__(self, count, function):
        self.count, self.function = count, function

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.function(index)


class Sharded:
    """Worker w counts to 3 + 4w, from 100w."""

    def __iter__(self):
        worker = info.id if (info := get_worker_info()) else 0
        return iter(range(100 * worker, 100 * worker + 3 + 4 * worker))


def noise(index):
    return np.array([index, random.random(), np.random.random()])


def lists(batches):
    return [batch.tolist() for batch in batches]
