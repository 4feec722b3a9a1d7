"""Shuffled documents, tokenised by word and packed into batches of 8 x 1,024 with their boundaries.

The rate is in tokens, on one endless stream, so that nobody pays for starting workers.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from benchmarks.compare.jobs import inputs
from benchmarks.compare.jobs.timing import rate

LENGTH, ROWS = 1024, 8
WORDS = {f"w{number}": number for number in range(1, 30_000)}


def documents(scale: float) -> list[str]:
    """Of 330 words on average, with a long tail."""
    rng, words = np.random.default_rng(0), np.array(list(WORDS), object)
    lengths = rng.lognormal(5.3, 1, inputs.scaled(3000, scale)).astype(int) + 1
    return [" ".join(words[rng.zipf(1.3, length) % len(words)]) for length in lengths]


def tokenise(text: str) -> dict[str, Any]:
    return {"tokens": np.fromiter(map(WORDS.__getitem__, text.split()), np.int32)}


def time_tokens(epoch: Iterable[Any], endless: Iterable[Any], seconds: float) -> dict[str, Any]:
    tokens = np.concatenate([batch["tokens"] for batch in epoch])
    work = {"tokens": int(np.count_nonzero(tokens)), "sum": int(tokens.sum(dtype="int64"))}
    batches = iter(endless)

    def stretch() -> int:
        return sum(batch["tokens"].size for batch in islice(batches, 64))

    stretch()
    return {"rate": rate(stretch, seconds), "work": work}


def with_feedline(scale: float, seconds: float, processes: int) -> dict[str, Any]:
    from feedline import Pipeline

    texts = Pipeline.from_sequence(documents(scale))
    options = {"num_parallel_calls": processes, "backend": "process"} if processes else {}

    def batches(epochs: int | None, **options: Any) -> Any:
        tokens = texts.shuffle(len(texts), seed=0).repeat(epochs).map(tokenise, **options)
        return tokens.pack(LENGTH, mark_boundaries=True).batch(ROWS)

    return time_tokens(batches(1), batches(None, **options), seconds)


def with_grain(scale: float, seconds: float, threads: int, processes: int) -> dict[str, Any]:
    import grain
    from absl import flags

    flags.FLAGS.mark_as_parsed()
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=64 * threads)
    texts = grain.MapDataset.source(documents(scale)).shuffle(0)

    def batches(epochs: int | None) -> Any:
        tokens = texts.repeat(epochs).map(tokenise).to_iter_dataset(options)
        pack = grain.experimental.ConcatThenSplitIterDataset
        return pack(tokens, length_struct={"tokens": LENGTH}).batch(ROWS)

    workers = grain.MultiprocessingOptions(num_workers=processes)
    return time_tokens(batches(1), batches(None).mp_prefetch(workers), seconds)
