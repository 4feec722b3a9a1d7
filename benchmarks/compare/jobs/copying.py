"""The bound on the photos workload: each sample copied once, on one thread, into a warm buffer."""

from __future__ import annotations

from typing import Any

import numpy as np

from benchmarks.compare.jobs import inputs
from benchmarks.compare.jobs.timing import BATCH_SIZE, rate


def run(scale: float, seconds: float) -> dict[str, Any]:
    count = inputs.scaled(inputs.EPOCH_SIZES["photos"], scale)
    samples = inputs.photos(count)
    batch = np.empty((BATCH_SIZE, 3, 224, 224), "float32")

    def epoch() -> int:
        for number, (photo, _) in enumerate(samples()):
            batch[number % BATCH_SIZE] = photo
        return number + 1

    work = {"steps": epoch() // BATCH_SIZE}
    return {"rate": rate(epoch, seconds), "work": work}
