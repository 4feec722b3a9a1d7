"""The one way every contender is timed: whole epochs, after a warm-up epoch that is checked."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

BATCH_SIZE = 64


def rate(epoch: Callable[[], int], seconds: float) -> float:
    """Samples per second, over as many whole epochs as it takes to fill `seconds`."""
    began = time.perf_counter()
    samples = epoch()
    while time.perf_counter() - began < seconds:
        samples += epoch()
    return samples / (time.perf_counter() - began)


def audit(batches: Iterable[Any]) -> dict[str, Any]:
    """What one epoch of (features, labels) held. Only "mean" may differ by rounding."""
    labels, total, shapes = [], 0.0, set()
    for features, batch_labels in batches:
        features = np.asarray(features)
        total += float(features.mean(dtype="float64")) * len(features)
        shapes.add(features.shape)
        labels += np.asarray(batch_labels).ravel().tolist()
    return {
        "samples": len(labels),
        "shapes": sorted(map(list, shapes)),
        "label_sum": sum(labels),
        "mean": total / len(labels),
        "shuffled": labels != sorted(labels),
    }


def time_loader(open_epoch: Callable[[], Iterable[Any]], seconds: float) -> dict[str, Any]:
    """Timed batches stay in the loader's own array type, so nobody pays for a conversion."""
    work = audit(open_epoch())

    def epoch() -> int:
        for _ in open_epoch():
            pass
        return work["samples"]

    return {"rate": rate(epoch, seconds), "work": work}
