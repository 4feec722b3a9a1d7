"""Shuffled batches from 60,000 rows of 784 floats in memory.

With `gather`, a peer shuffles and batches indices and then reads each batch at once. Without it,
the peer reads row by row, as its tutorial does.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.compare.jobs import inputs
from benchmarks.compare.jobs.timing import BATCH_SIZE, time_loader


def table(idx: str, scale: float) -> tuple[Any, Any]:
    """Rows are labelled by their number, which lets the audit see that they were shuffled."""
    images, _ = inputs.read_idx(idx, inputs.scaled(60000, scale))
    return images, np.arange(len(images))


def with_feedline(
    idx: str, scale: float, seconds: float, batch_size: int = BATCH_SIZE
) -> dict[str, Any]:
    from feedline import Pipeline

    rows = Pipeline.from_tensor_slices(table(idx, scale))
    batches = rows.shuffle(len(rows)).batch(batch_size)
    return time_loader(lambda: batches, seconds)


def with_numpy(
    idx: str, scale: float, seconds: float, batch_size: int = BATCH_SIZE
) -> dict[str, Any]:
    images, labels = table(idx, scale)
    rng = np.random.default_rng(0)

    def batches() -> Iterator[Any]:
        order = rng.permutation(len(labels))
        for start in range(0, len(order), batch_size):
            chosen = order[start : start + batch_size]
            yield images.take(chosen, axis=0), labels.take(chosen)

    return time_loader(batches, seconds)


def with_torch(
    idx: str, scale: float, seconds: float, gather: bool, threads: int = 1, workers: int = 0
) -> dict[str, Any]:
    import torch
    from torch.utils import data

    class Gathered(data.TensorDataset):
        def __getitem__(self, chosen: Any) -> Any:
            """Indexing by a list would convert it for each tensor, and copy more slowly."""
            index = torch.from_numpy(np.array(chosen))
            return [tensor.index_select(0, index) for tensor in self.tensors]

    torch.set_num_threads(threads)
    kind = Gathered if gather else data.TensorDataset
    dataset = kind(*map(torch.from_numpy, table(idx, scale)))
    pool = {"num_workers": workers, "persistent_workers": workers > 0}
    if gather:
        sampler = data.BatchSampler(data.RandomSampler(dataset), BATCH_SIZE, drop_last=False)
        loader = data.DataLoader(dataset, batch_size=None, sampler=sampler, **pool)
    else:
        loader = data.DataLoader(dataset, BATCH_SIZE, shuffle=True, **pool)
    return time_loader(lambda: loader, seconds)


def with_tensorflow(
    idx: str, scale: float, seconds: float, gather: bool, autotune: bool = True
) -> dict[str, Any]:
    import tensorflow as tf

    images, labels = map(tf.constant, table(idx, scale))
    count = len(labels)
    if gather:
        indices = tf.data.Dataset.range(count).shuffle(count).batch(BATCH_SIZE)
        batches = indices.map(
            lambda chosen: (tf.gather(images, chosen), tf.gather(labels, chosen)),
            num_parallel_calls=tf.data.AUTOTUNE if autotune else None,
        )
    else:
        rows = tf.data.Dataset.from_tensor_slices((images, labels))
        batches = rows.shuffle(count).batch(BATCH_SIZE)
    if autotune:
        batches = batches.prefetch(tf.data.AUTOTUNE)
    return time_loader(lambda: batches, seconds)


def with_grain(
    idx: str, scale: float, seconds: float, gather: bool, threads: int = 0
) -> dict[str, Any]:
    import grain

    images, labels = table(idx, scale)
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=8 * threads)
    seeds = itertools.count()

    def read(chosen: Any) -> tuple[Any, Any]:
        return images[chosen], labels[chosen]

    def batches() -> Any:
        indices = grain.MapDataset.range(len(labels)).shuffle(next(seeds))
        if gather:
            return indices.batch(BATCH_SIZE, batch_fn=np.array).map(read).to_iter_dataset(options)
        return indices.map(read).batch(BATCH_SIZE).to_iter_dataset(options)

    return time_loader(batches, seconds)


def with_batchflow(idx: str, scale: float, seconds: float, components: bool) -> dict[str, Any]:
    """Without `components`, BatchFlow only deals out indices, and NumPy gathers the rows."""
    import batchflow

    class Rows(batchflow.Batch):
        components = ("images", "labels")

    images, labels = table(idx, scale)
    dataset = batchflow.Dataset(len(labels), batch_class=Rows, preloaded=(images, labels))

    def batches() -> Iterator[Any]:
        source = dataset if components else dataset.index
        for batch in source.gen_batch(BATCH_SIZE, shuffle=True, n_epochs=1):
            if components:
                yield batch.images, batch.labels
            else:
                yield images[batch.indices], labels[batch.indices]

    return time_loader(batches, seconds)
