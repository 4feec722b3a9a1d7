"""Parquet shards to batches, through a shuffle buffer. A row is a label, a text and 32 floats."""

from __future__ import annotations

import os
import tempfile
from typing import Any

from benchmarks.compare.jobs import inputs
from benchmarks.compare.jobs.timing import BATCH_SIZE, time_loader

BUFFER = 10_000


def with_feedline(shards: str, scale: float, seconds: float, ahead: int) -> dict[str, Any]:
    from feedline import Pipeline

    rows = Pipeline.from_parquet(inputs.shard_paths(shards, "parquet", scale))
    batches = rows.prefetch(ahead).shuffle(BUFFER, seed=0).batch(BATCH_SIZE)
    return time_loader(lambda: ((each["features"], each["label"]) for each in batches), seconds)


def with_datasets(shards: str, scale: float, seconds: float, arrays: str) -> dict[str, Any]:
    """`arrays` is the format of a batch: "numpy", or "arrow", which makes no strings."""
    os.environ["HF_HUB_OFFLINE"] = "1"
    import datasets

    datasets.config.SLEEP_TIME_ON_THREADS_SHUTDOWN = 0  # 5 s an epoch would swamp these short ones

    def pair(batch: Any) -> tuple[Any, Any]:
        if arrays != "arrow":
            return batch["features"], batch["label"]
        features = batch["features"].combine_chunks().flatten().to_numpy()
        return features.reshape(len(batch), -1), batch["label"].to_numpy()

    files = inputs.shard_paths(shards, "parquet", scale)
    with tempfile.TemporaryDirectory() as cache:
        rows = datasets.load_dataset(
            "parquet", data_files=files, split="train", streaming=True, cache_dir=cache
        )
        rows = rows.with_format(arrays)
        rows = rows.shuffle(seed=0, buffer_size=BUFFER)
        return time_loader(lambda: map(pair, rows.iter(BATCH_SIZE)), seconds)
