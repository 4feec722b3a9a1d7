"""What should not grow with the data: the time per sample, and the memory."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.compare.jobs import inputs
from benchmarks.compare.jobs.timing import BATCH_SIZE
from feedline import Pipeline, fluid


def stream(count: int, scale: float) -> dict[str, Any]:
    """One pass over samples that are made on the fly, 3 kB each."""

    def one_pass(length: int) -> int:
        source = Pipeline.from_generator(lambda: ((np.full(784, i), i) for i in range(length)))
        samples = source.map(lambda row, label: (row.astype("float32"), label))
        batches = samples.shuffle(1000).batch(BATCH_SIZE).prefetch(4)
        return sum(len(labels) for _, labels in batches)

    count = inputs.scaled(count, scale)
    one_pass(2000)
    began = time.perf_counter()
    samples = one_pass(count)
    return {"seconds": time.perf_counter() - began, "work": {"complete": samples == count}}


def new_shapes(count: int, scale: float) -> dict[str, Any]:
    """Train a small convolutional network on batches that never repeat a height and width."""
    sizes = [(height, width) for height in range(32, 64) for width in range(32, 64)]
    np.random.default_rng(0).shuffle(sizes)
    sizes = sizes[: max(2, int(count * scale))]

    def batches() -> Iterator[Any]:
        for size in sizes:
            yield np.ones((16, 3, *size), "float32"), np.zeros((16, 1), "int64")

    image = fluid.data("image", [None, 3, None, None], "float32")
    label = fluid.data("label", [None, 1], "int64")
    loader = fluid.io.DataLoader.from_generator([image, label], capacity=4, iterable=True)
    loader.set_batch_generator(batches, fluid.CPUPlace())
    features = fluid.layers.conv2d(image, 8, 3, act="relu")
    pooled = fluid.layers.pool2d(features, pool_type="avg", global_pooling=True)
    predict = fluid.layers.fc(pooled, size=10, act="softmax")
    loss = fluid.layers.mean(fluid.layers.cross_entropy(predict, label))
    fluid.optimizer.Adam(1e-3).minimize(loss)

    exe = fluid.Executor(fluid.CPUPlace())
    exe.run(fluid.default_startup_program())
    steps = sum(len(exe.run(feed=feed, fetch_list=[loss])) for feed in loader())
    return {"work": {"complete": steps == len(sizes)}}
