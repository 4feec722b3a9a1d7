"""States that users have saved must resume for good, to the same elements.

Add to saved_states.json, but never change an entry. A failure here means that a position, a
stage's label or a stream of random numbers has changed, be it feedline's or NumPy's.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from feedline import DataLoader, DistributedSampler, Pipeline, WeightedRandomSampler
from tests.reader.loader.datasets import Mapped, Sharded, noise
from tests.reader.pipeline.helpers import failing_on, opaque, plain, resumed

SAVED = json.loads(Path(__file__).with_name("saved_states.json").read_text())
RECORDS = Path(__file__).parents[1] / "conformance/cases/pipeline/data/samples.tfrecord.gz"


def draw(x, rng):
    return 100 * x + rng.integers(100)


def inner(x):
    return Pipeline.range(10 * x, 10 * x + 3).shuffle(3)


def rows():
    return Pipeline.range(12).map(lambda x: np.full(1 + x % 3, x))


SOURCES = {
    "indexed": lambda: Pipeline.range(12).shuffle(12, seed=1).random_map(draw, 2).batch(2),
    "unseeded": lambda: Pipeline.from_tensor_slices(np.arange(6)).shuffle(4).repeat(2),
    "long shuffle": lambda: Pipeline.range(50_000).shuffle(100, seed=3).skip(40_000).take(8),
    "generator": lambda: opaque(7).shuffle(3, seed=4).repeat(2).skip(1).take(10).prefetch(2),
    "interleave": lambda: Pipeline.range(4).interleave(inner, 2, 2),
    "buckets": lambda: rows().bucket_by_sequence_length(len, [2], [2, 3]),
    "unordered": lambda: Pipeline.range(7).map(abs, deterministic=False),
    "joined": lambda: opaque(5).batch(2).unbatch().cache().concatenate(opaque(2)).enumerate(),
    "indexed shard": lambda: Pipeline.range(13).shard(2, 1, remainder="mark"),
    "shard": lambda: opaque(20).filter(bool).shard(3, 1, remainder="pad"),
    "skipped errors": lambda: Pipeline.range(9).map(failing_on(1, 6)).ignore_errors(),
    "records": lambda: Pipeline.from_tfrecord([RECORDS, RECORDS], "GZIP").map(len),
    "loader": lambda: DataLoader(range(12), 2, shuffle=True),
    "loader on workers": lambda: DataLoader(Mapped(5, noise), num_workers=1, generator=5),
    "loader of a stream": lambda: DataLoader(Sharded(), 2, num_workers=2),
    "loader on ranks": lambda: DataLoader(range(13), sampler=DistributedSampler(range(13), 2, 1)),
    "loader by weight": lambda: DataLoader(range(3), sampler=WeightedRandomSampler([1, 2, 3], 8)),
    "loader of a pipeline": lambda: DataLoader(Pipeline.range(9).shuffle(9, seed=1), 2),
    "loader by a list": lambda: DataLoader(range(9), sampler=[8, 1, 5, 3, 2]),
}


@pytest.mark.parametrize("name", SOURCES)
def test_a_saved_state_still_resumes(name):
    source, saved = SOURCES[name](), SAVED[name]
    passes = [plain(resumed(source, saved["state"])), plain(source)]
    assert json.loads(json.dumps(passes)) == [saved["rest"], saved["next pass"]]
