"""The data that rivals share."""

from __future__ import annotations

import glob
import gzip
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks.compare.jobs.timing import BATCH_SIZE

IDX_NAMES = ("train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz")
EPOCH_SIZES = {"softmax": 60000, "mlp": 32000, "lenet": 3200, "resnet": 1280, "photos": 2560}


def scaled(count: int, scale: float) -> int:
    """A share of `count`, in an even number of whole batches so that two workers get half each."""
    pair = 2 * BATCH_SIZE
    return count if scale == 1 else max(1, int(count * scale) // pair) * pair


def idx_paths(folder: str) -> list[str]:
    return [os.path.join(folder, name) for name in IDX_NAMES]


def shard_paths(folder: str, extension: str, scale: float) -> list[str]:
    """A share of the shards, in an even number so that two workers get half each."""
    paths = sorted(glob.glob(os.path.join(folder, f"*.{extension}")))
    return paths[: 2 * max(1, int(len(paths) * scale) // 2)]


def read_idx(folder: str, count: int) -> tuple[Any, Any]:
    """The first `count` images as float32 rows from -1 to 1, and their labels."""
    image_path, label_path = idx_paths(folder)
    with gzip.open(image_path) as file:
        pixels = np.frombuffer(file.read(16 + count * 784), np.uint8, offset=16)
    with gzip.open(label_path) as file:
        labels = np.frombuffer(file.read(8 + count), np.uint8, offset=8)
    return pixels.reshape(count, 784).astype("float32") / 127.5 - 1, labels


def digits(folder: str, count: int) -> Callable[[], Iterator[Any]]:
    """A user's own per-sample generator over arrays already in memory."""
    images, labels = read_idx(folder, count)

    def read() -> Iterator[Any]:
        for image, label in zip(images, labels):  # noqa: B905
            yield image, int(label)

    return read


def photos(count: int) -> Callable[[], Iterator[Any]]:
    pool = np.random.RandomState(0).rand(128, 3, 224, 224).astype("float32")
    return lambda: ((pool[i % len(pool)], i % 10) for i in range(count))


class Mapped:
    """A map-style dataset: `function` of each tuple of arguments."""

    def __init__(self, function: Callable[..., Any], arguments: list[tuple[Any, ...]]) -> None:
        self.function, self.arguments = function, arguments

    def __len__(self) -> int:
        return len(self.arguments)

    def __getitem__(self, index: int) -> Any:
        return self.function(*self.arguments[index])


def stack(samples: list[Any]) -> tuple[Any, Any]:
    return np.array([image for image, _ in samples]), np.array([label for _, label in samples])
