"""Tar shards of JPEGs to shuffled batches of 224 x 224 RGB images, resized bilinearly."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from benchmarks.compare.jobs import inputs
from benchmarks.compare.jobs.jpegs import SIZE, opencv
from benchmarks.compare.jobs.timing import BATCH_SIZE, time_loader

BUFFER = 256


def with_feedline(shards: str, scale: float, seconds: float) -> dict[str, Any]:
    from feedline import AUTOTUNE, Pipeline, decode_image

    def load(sample: dict[str, Any]) -> tuple[Any, int]:
        return decode_image(sample["jpg"], SIZE), int(sample["cls"])

    samples = Pipeline.from_tar(inputs.shard_paths(shards, "tar", scale)).shuffle(BUFFER, seed=0)
    batches = samples.map(load, AUTOTUNE).batch(BATCH_SIZE)
    return time_loader(lambda: batches, seconds)


def with_pillow(jpeg: bytes) -> Any:
    """What WebDataset's decode("pil") and torchvision's Resize do."""
    from PIL import Image

    return np.asarray(Image.open(io.BytesIO(jpeg)).convert("RGB").resize(SIZE, Image.BILINEAR))


def with_opencv(jpeg: bytes) -> Any:
    cv2 = opencv()
    return cv2.resize(cv2.imdecode(np.frombuffer(jpeg, "uint8"), cv2.IMREAD_COLOR_RGB), SIZE)


def with_webdataset(
    shards: str, scale: float, seconds: float, decoder: str, workers: int
) -> dict[str, Any]:
    import webdataset

    decode = {"Pillow": with_pillow, "OpenCV": with_opencv}[decoder]
    paths = inputs.shard_paths(shards, "tar", scale)
    samples = webdataset.WebDataset(paths, shardshuffle=False, empty_check=False).shuffle(BUFFER)
    batches = samples.to_tuple("jpg", "cls").map_tuple(decode, int).batched(BATCH_SIZE)
    loader = webdataset.WebLoader(
        batches, batch_size=None, num_workers=workers, persistent_workers=True
    )
    return time_loader(lambda: loader, seconds)
