"""The indices of one epoch's batches."""

import zlib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from feedline.reader.loader.samplers import ArraySampler, BatchSampler, slices

_CHECKED_BATCHES = 16


class BatchOrder:
    """Numbered batches of indices.

    Our own samplers repeat an epoch for certain. Any other may draw on randomness that cannot be
    saved, so its first batches are checksummed, and a resume in another order can be refused.
    """

    def __init__(self, sampler: Iterable[Any]) -> None:
        self._checksums = [0]
        batches: Iterator[Any]
        if type(sampler) is BatchSampler and (inner := _unchanged(sampler.sampler)) is not None:
            batches = slices(inner.order(), sampler.batch_size, sampler.drop_last)
        elif _unchanged(sampler) is not None:
            batches = iter(sampler)
        else:
            batches = _checksummed(sampler, self._checksums)
        self.remaining: Iterator[tuple[int, Any]] = enumerate(batches)

    def skip(self, count: int, others: frozenset[int]) -> None:
        skipped = sum(1 for _ in islice(self.remaining, count))
        # Ranks without padding may differ by one batch, and all may resume from the first's state.
        if skipped < count - 1:
            raise ValueError(f"it is at batch {count}, but the sampler has only {skipped}.")
        if others:
            self.remaining = (batch for batch in self.remaining if batch[0] not in others)

    def checksum(self, count: int) -> int:
        return self._checksums[min(count, len(self._checksums) - 1)]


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
