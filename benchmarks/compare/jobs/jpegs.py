"""A folder of JPEGs to shuffled batches of 224 x 224 RGB images, resized bilinearly."""

from __future__ import annotations

import functools
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.compare.jobs import inputs
from benchmarks.compare.jobs.timing import BATCH_SIZE, time_loader

SIZE = (224, 224)
COUNT = 1024


def labelled(folder: str, scale: float) -> list[tuple[str, int]]:
    paths = sorted(Path(folder).glob("*/*.jpg"))[: inputs.scaled(COUNT, scale)]
    return [(str(path), int(path.parent.name)) for path in paths]


@functools.lru_cache(None)
def opencv() -> Any:
    import cv2

    cv2.setNumThreads(1)  # the loader's own workers already fill the cores
    return cv2


def decode(path: str, label: int) -> tuple[Any, int]:
    """The function that feedline, torch and SPDL all run."""
    cv2 = opencv()
    with open(path, "rb", buffering=0) as file:
        encoded = np.frombuffer(file.readall(), "uint8")
    return cv2.resize(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB), SIZE), label


def with_feedline(jpegs: str, scale: float, seconds: float, own_decoder: bool) -> dict[str, Any]:
    from feedline import AUTOTUNE, Pipeline, decode_image

    function = (lambda path, label: (decode_image(path, SIZE), label)) if own_decoder else decode
    files = Pipeline.from_image_folder(jpegs).take(inputs.scaled(COUNT, scale))
    batches = files.shuffle(len(files)).map(function, AUTOTUNE).batch(BATCH_SIZE)
    return time_loader(lambda: batches, seconds)


def with_tensorflow(
    jpegs: str, scale: float, seconds: float, calls: int | str, dtype: str, ordered: bool
) -> dict[str, Any]:
    import tensorflow as tf

    def load(path: Any, label: Any) -> tuple[Any, Any]:
        image = tf.io.decode_jpeg(tf.io.read_file(path), channels=3, dct_method="INTEGER_FAST")
        return tf.cast(tf.image.resize(image, SIZE), dtype), label

    paths, labels = map(list, zip(*labelled(jpegs, scale)))  # noqa: B905
    files = tf.data.Dataset.from_tensor_slices((paths, labels)).shuffle(len(paths))
    images = files.map(load, tf.data.AUTOTUNE if calls == "AUTOTUNE" else calls, ordered)
    batches = images.batch(BATCH_SIZE).prefetch(tf.data.AUTOTUNE)
    return time_loader(lambda: batches, seconds)


def with_torch(jpegs: str, scale: float, seconds: float, workers: int) -> dict[str, Any]:
    from torch.utils.data import DataLoader

    dataset = inputs.Mapped(decode, labelled(jpegs, scale))
    loader = DataLoader(
        dataset, BATCH_SIZE, shuffle=True, num_workers=workers, persistent_workers=True
    )
    return time_loader(lambda: loader, seconds)


def with_spdl(
    jpegs: str, scale: float, seconds: float, threads: int, per_batch: bool
) -> dict[str, Any]:
    from spdl.pipeline import PipelineBuilder

    files = labelled(jpegs, scale)

    def decode_batch(group: list[tuple[str, int]]) -> tuple[Any, Any]:
        return inputs.stack([decode(*file) for file in group])

    class Shuffled:
        def __iter__(self) -> Iterator[tuple[str, int]]:
            return iter(random.sample(files, len(files)))

    builder = PipelineBuilder().add_source(Shuffled(), continuous=True)
    if per_batch:
        builder.aggregate(BATCH_SIZE).pipe(decode_batch, concurrency=threads)
    else:
        builder.pipe(lambda file: decode(*file), concurrency=threads)
        builder.aggregate(BATCH_SIZE).pipe(inputs.stack)
    pipeline = builder.add_sink(4).build(num_threads=threads)
    with pipeline.auto_stop():
        return time_loader(lambda: pipeline, seconds)
