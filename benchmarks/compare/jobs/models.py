"""What the versions of a model share: its sizes, its batches and how it is timed."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

WORDS = 20000
TABLE_ROWS, ID_SLOTS = 10**6, 26
# Each model's batch size, and the steps of an epoch.
EPOCHS = {
    "mlp": (64, 500),
    "lenet": (64, 50),
    "resnet": (64, 20),
    "mobilenet": (32, 8),
    "serve": (1, 20),
    "transformer": (16, 16),
    "textcnn": (64, 60),
    "lstm": (64, 30),
    "loop": (64, 20),
    "ctr": (256, 100),
}
# The filters and stride of each separable convolution of MobileNet v1 at half width.
MOBILENET = [(32, 1), (64, 2), (64, 1), (128, 2), (128, 1), (256, 2)] + [(256, 1)] * 5

rng = np.random.RandomState(0)


def bottlenecks() -> Iterator[tuple[int, int, bool]]:
    """ResNet-50's blocks: the width, the stride, and whether the shortcut is a convolution."""
    for width, count in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(count):
            yield width, 2 if block == 0 and width > 64 else 1, block == 0


def pictures(*shape: int) -> Any:
    return rng.rand(*shape).astype("float32")


def labels(count: int, classes: int = 10) -> Any:
    return rng.randint(classes, size=(count, 1))


def padded_sentences() -> Any:
    return rng.randint(WORDS, size=(16, rng.randint(32, 96)))


def sentences() -> tuple[Any, list[int]]:
    """The words of 64 sentences in one column, and the sentences' lengths."""
    lengths = np.clip(rng.geometric(1 / 40, 64), 3, 160)
    return rng.randint(WORDS, size=(lengths.sum(), 1)), lengths.tolist()


def time_model(
    name: str,
    make_batch: Callable[[], Any],
    run_epoch: Callable[[list[Any]], list[float]],
    scale: float,
    seconds: float,
) -> dict[str, Any]:
    """Every epoch gets new batches, so new lengths, and they are made while the clock is off."""
    size, steps = EPOCHS[name]
    steps = 2 * max(1, int(steps * scale) // 2)  # as inputs.scaled rounds
    first = run_epoch([make_batch() for _ in range(steps)])
    samples, spent = 0, 0.0
    while not samples or spent < seconds:
        batches = [make_batch() for _ in range(steps)]
        began = time.perf_counter()
        samples += size * len(run_epoch(batches))
        spent += time.perf_counter() - began
    work = {"steps": len(first), "finite": math.isfinite(sum(first))}
    return {"rate": samples / spent, "work": work}
