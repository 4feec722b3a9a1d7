"""A function that holds the GIL for about a millisecond a sample, mapped and batched in order."""

from __future__ import annotations

from typing import Any

import numpy as np

from benchmarks.compare.jobs import inputs
from benchmarks.compare.jobs.timing import BATCH_SIZE, time_loader

COUNT = 1536


def histogram(seed: int) -> tuple[Any, int]:
    counts, state = [0] * 256, int(seed)
    for _ in range(6000):
        state = (state * 1103515245 + 12345) % 2147483648
        counts[state >> 23] += state & 7
    return np.array(counts, "float32"), seed


def with_feedline(scale: float, seconds: float, processes: int) -> dict[str, Any]:
    from feedline import Pipeline

    seeds = Pipeline.range(inputs.scaled(COUNT, scale))
    if processes == 1:
        samples = seeds.map(histogram)
    else:
        samples = seeds.map(histogram, processes, backend="process")
    batches = samples.batch(BATCH_SIZE)
    return time_loader(lambda: batches, seconds)


def with_torch(scale: float, seconds: float, prefetch_factor: int) -> dict[str, Any]:
    from torch.utils.data import DataLoader

    dataset = inputs.Mapped(histogram, [(seed,) for seed in range(inputs.scaled(COUNT, scale))])
    loader = DataLoader(
        dataset, BATCH_SIZE, num_workers=2, persistent_workers=True, prefetch_factor=prefetch_factor
    )
    return time_loader(lambda: loader, seconds)
