"""The indices of one epoch's batches, and what tells one loader's order from another's."""

import zlib
from collections.abc import Iterable, Iterator, Sized
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline.reader.loader.samplers import ArraySampler, BatchSampler, DistributedSampler, slices

if TYPE_CHECKING:
    from feedline.reader.loader.loader import DataLoader

_CHECKED_BATCHES = 16


class Order:
    """Numbered batches of indices.

    Our own samplers repeat an epoch for certain. Any other may draw on randomness that cannot be
    saved, so its first batches are checksummed, and a resume in another order can be refused.
    """

    def __init__(self, sampler: Iterable[Any]) -> None:
        self.failure: Exception | None = None  # the sampler's, met while drawing ahead
        self._checksums = [0]
        batches: Iterator[Any]
        if type(sampler) is BatchSampler and (inner := _unchanged(sampler.sampler)) is not None:
            batches = slices(inner.order(), sampler.batch_size, sampler.drop_last)
        elif _unchanged(sampler) is not None:
            batches = iter(sampler)
        else:
            batches = _checksummed(sampler, self._checksums)
        self.remaining: Iterator[tuple[int, Any]] = enumerate(batches)

    def draw(self, count: int) -> list[tuple[int, Any]]:
        """Up to `count` batches. An error is kept in `failure`, so those before it still load."""
        drawn: list[tuple[int, Any]] = []
        try:
            drawn.extend(islice(self.remaining, count))
        except Exception as error:
            self.failure = error
        return drawn

    def skip(self, count: int, others: frozenset[int]) -> None:
        skipped = sum(1 for _ in islice(self.remaining, count))
        # Ranks without padding may differ by one batch, and all may resume from the first's state.
        if skipped < count - 1:
            raise ValueError(f"it is at batch {count}, but the sampler has only {skipped}.")
        if others:
            self.remaining = (batch for batch in self.remaining if batch[0] not in others)

    def checksum(self, count: int) -> int:
        return self._checksums[min(count, len(self._checksums) - 1)]


def describe(loader: "DataLoader") -> str:
    """What must be equal for a position to mean the same. Workers and ranks need not be."""
    batcher: Any = loader if loader.batch_sampler is None else loader.batch_sampler
    sampler = getattr(batcher, "sampler", batcher)
    size, replicas = getattr(batcher, "batch_size", None), 1
    facts = [f"{len(loader.dataset)} samples" if _has_length(loader) else "a stream"]
    if sampler is not None:
        facts.append(type(sampler).__name__)
    if isinstance(sampler, DistributedSampler):
        replicas = sampler.num_replicas
        facts.append(f"seed {sampler.seed}" if sampler.shuffle else "no shuffle")
    facts.append(f"global batch size {size * replicas}" if size else f"{replicas} at a time")
    if getattr(batcher, "drop_last", False):
        facts.append("drop_last")
    return ", ".join(facts)


def _has_length(loader: "DataLoader") -> bool:
    return loader._index_sampler is not None and isinstance(loader.dataset, Sized)


def _unchanged(sampler: object) -> ArraySampler | None:
    """The sampler, if it is one of ours and no subclass has taken over its iteration."""
    if isinstance(sampler, ArraySampler) and type(sampler).__iter__ is ArraySampler.__iter__:
        return sampler
    return None


def _checksummed(sampler: Iterable[Any], checksums: list[int]) -> Iterator[Any]:
    batches = iter(sampler)
    for batch in islice(batches, _CHECKED_BATCHES):
        keys = batch if isinstance(batch, list | tuple | np.ndarray) else [batch]
        # Only keys whose text is the same in every process can be compared.
        text = ",".join(str(key) for key in keys if isinstance(key, int | np.integer | str))
        checksums.append(zlib.crc32(text.encode(errors="replace"), checksums[-1]))
        yield batch
    yield from batches
