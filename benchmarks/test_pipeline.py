"""Pipelines beside their bounds. Each group's entries do the same work."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from feedline import AUTOTUNE, Pipeline, decode_image
from feedline.reader.pipeline.run import Run

BATCH = 64


@pytest.fixture(scope="module", params=[784, 16], ids="{} floats".format)
def rows(request):
    rng = np.random.default_rng(0)
    return rng.random((60_000, request.param), "float32"), rng.integers(10, size=60_000)


def count_labels(batches):
    return sum(len(labels) for _, labels in batches)


def test_shuffled_rows(benchmark, rows):
    pipeline = Pipeline.from_tensor_slices(rows).shuffle(60_000, seed=0).batch(BATCH)
    benchmark.group = f"shuffled rows of {rows[0].shape[1]}"
    assert benchmark(count_labels, pipeline) == 60_000


def test_shuffled_rows_by_a_bare_gather(benchmark, rows):
    features, labels = rows

    def batches():
        order = np.random.default_rng(0).permutation(len(labels))
        for start in range(0, len(order), BATCH):
            chosen = order[start : start + BATCH]
            yield features.take(chosen, 0), labels.take(chosen)

    benchmark.group = f"shuffled rows of {features.shape[1]}"
    assert benchmark(lambda: count_labels(batches())) == 60_000


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    cv2 = pytest.importorskip("cv2")
    root, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for number in range(512):
        (folder := root / str(number % 4)).mkdir(exist_ok=True)
        coarse = rng.integers(256, size=(60, 80, 3), dtype="uint8")
        cv2.imwrite(str(folder / f"{number}.jpg"), cv2.resize(coarse, (500, 375)))
    return root


def test_jpeg_folder(benchmark, photos):
    pipeline = (
        Pipeline.from_image_folder(photos)
        .shuffle(512, seed=0)
        .map(lambda path, label: (decode_image(path, 224), label), AUTOTUNE)
        .batch(BATCH)
        .prefetch()
    )
    benchmark.group = "500x375 JPEG to 224x224"
    assert benchmark(count_labels, pipeline) == 512


def test_jpeg_folder_by_bare_opencv_on_threads(benchmark, photos):
    import cv2

    def load(path):
        return cv2.resize(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB), (224, 224))

    def epoch(paths):
        with ThreadPoolExecutor() as pool:
            images = pool.map(load, paths)
            return sum(len(np.stack(batch)) for batch in zip(*[images] * BATCH, strict=True))

    benchmark.group = "500x375 JPEG to 224x224"
    assert benchmark(epoch, sorted(photos.glob("*/*.jpg"))) == 512


@pytest.mark.parametrize("processes", [1, 2])
def test_pure_python_map(benchmark, processes):
    def slow(x):
        return sum(i * i for i in range(200_000)) and x

    pipeline = Pipeline.range(100).map(slow, processes, backend="process")
    benchmark.group = "pure-Python map"
    assert benchmark.pedantic(sum, [pipeline], rounds=3, warmup_rounds=1) == 4950


@pytest.mark.parametrize("backend", ["inline", "thread", "process"])
def test_tiny_tasks(benchmark, backend):
    options = {} if backend == "inline" else {"num_parallel_calls": 2, "backend": backend}
    pipeline = Pipeline.from_tensor_slices(["word"] * 100_000).map(len, **options)
    benchmark.group = "tiny tasks"
    assert benchmark.pedantic(sum, [pipeline], rounds=5, warmup_rounds=1) == 400_000


@pytest.mark.parametrize("measured", [True, False])
def test_cost_of_statistics(benchmark, monkeypatch, measured):
    if not measured:
        monkeypatch.setattr(Run, "open", lambda run, stage, start: stage.read(run, start))
    source = Pipeline.from_tensor_slices((np.ones((20_000, 784), "uint8"), np.arange(20_000)))
    pipeline = source.map(lambda image, label: (image / np.float32(255), label)).batch(BATCH)
    benchmark.group = "statistics"
    assert benchmark(count_labels, pipeline) == 20_000


def test_streaming_memory_is_flat():
    source = Pipeline.from_generator(lambda: ((np.ones(784), i) for i in range(200_000)))
    pipeline = source.shuffle(4000).map(lambda x, y: (-x, y), 2).batch(BATCH).prefetch(2)
    process = psutil.Process()
    resident = [process.memory_info().rss for _ in pipeline]
    assert max(resident) < 1.1 * max(resident[: len(resident) // 10])
