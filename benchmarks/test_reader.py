"""The way from a user's generator to a batch in the consumer's hands, with no program to run."""

import numpy as np
import pytest

from feedline.paddle import reader as paddle_reader
from feedline.reader.engine.epoch import Epoch
from feedline.reader.feeding import FeedReader, Slot

# Sample shape, batch size, samples in an epoch, capacity.
WORKLOADS = {
    "digits by 5": ((784,), 5, 20_000, 64),
    "digits by 64": ((784,), 64, 32_000, 64),
    "photos by 64": ((3, 224, 224), 64, 1280, 4),
}


def images(shape):
    return np.random.default_rng(0).random((128, *shape), "float32")


def epoch_of(slots, batches, capacity):
    reader = FeedReader(slots, capacity, name="benchmark")
    reader.set_sample_lists(batches)
    return lambda: sum(len(reader.take().arrays[-1]) for _ in reader.steps())


@pytest.mark.parametrize("workload", WORKLOADS)
def test_batch_collate_and_take(benchmark, workload):
    shape, batch_size, count, capacity = WORKLOADS[workload]
    pool = images(shape)
    batches = paddle_reader.batch(lambda: ((pool[i % 128], i) for i in range(count)), batch_size)
    slots = [Slot("image", (-1, *shape), "float32"), Slot("label", (-1, 1), "int64")]
    benchmark.group = workload
    assert benchmark(epoch_of(slots, batches, capacity)) == count


def test_one_plain_copy_of_the_photos(benchmark):
    shape, batch_size, count, _ = WORKLOADS["photos by 64"]
    halves = np.split(images(shape), 2)
    out = np.empty_like(halves[0])
    benchmark.group = "photos by 64"
    benchmark(lambda: [np.copyto(out, halves[i % 2]) for i in range(count // batch_size)])
    assert np.array_equal(out, halves[1])


def test_sequences(benchmark):
    sentences = [(list(range(5 + i % 40)), i % 2) for i in range(6400)]
    slots = [Slot("words", (-1, 1), "int64", lod_level=1), Slot("label", (-1, 1), "int64")]
    assert benchmark(epoch_of(slots, paddle_reader.batch(sentences, 64), 16)) == len(sentences)


@pytest.mark.parametrize("capacity", [2, 64])
def test_hand_off(benchmark, capacity):
    assert benchmark(lambda: sum(Epoch(lambda: [1] * 10_000, capacity, "ones"))) == 10_000
