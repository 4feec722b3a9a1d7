"""Many samples, kept slot by slot, and their batches."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.reader.feeding.slots import HostBatch, LoD, Slot

Array = NDArray[Any]


class Ragged(NamedTuple):
    """One slot's values: those of sample i are `values[offsets[i] : offsets[i + 1]]`."""

    values: Array
    offsets: Array

    def take(self, samples: Array) -> "Ragged":
        starts = self.offsets[samples]
        indices, offsets = spans(starts, self.offsets[samples + 1] - starts)
        return Ragged(self.values[indices], offsets)

    def cut(self, start: int, stop: int) -> "Ragged":
        first, last = self.offsets.item(start), self.offsets.item(stop)
        if last - first == stop - start:
            return Ragged(self.values[first:last], _one_each(stop - start))
        return Ragged(self.values[first:last], self.offsets[start : stop + 1] - first)

    def without_zeros(self) -> "Ragged":
        """A sample that has nothing else keeps a single zero."""
        if self.values.dtype.kind == "i" and np.count_nonzero(self.values) == len(self.values):
            return self
        keep = np.abs(self.values) >= 1e-6 if self.values.dtype.kind == "f" else self.values != 0
        if keep.all():
            return self
        starts = self.offsets[:-1]
        values = np.where(keep, self.values, 0)
        keep[starts[~np.logical_or.reduceat(keep, starts)]] = True
        return Ragged(values[keep], _offsets(keep)[self.offsets])


Samples = list[Ragged]  # one for each slot


def count(samples: Samples) -> int:
    return len(samples[0].offsets) - 1 if samples else 0


def spans(starts: Array, lengths: Array) -> tuple[Array, Array]:
    """The indices in these ranges, none of them empty, and the offsets of each range in those."""
    if lengths.sum() == len(starts):
        return starts, _one_each(len(starts))
    offsets = _offsets(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1]), offsets


def join(parts: Sequence[Samples]) -> Samples:
    if len(parts) == 1:
        return parts[0]
    return [
        Ragged(
            np.concatenate([part.values for part in slot]),
            _offsets(np.concatenate([part.offsets[1:] - part.offsets[:-1] for part in slot])),
        )
        for slot in zip(*parts, strict=True)
    ]


def batches(
    parts: Iterable[Samples], slots: Sequence[Slot], size: int, drop_last: bool
) -> Iterator[HostBatch]:
    """Batches run on from one part into the next, and the last may be short."""
    rest: list[Samples] = []
    for part in parts:
        start, total = 0, count(part)
        if rest:
            start = min(size - sum(map(count, rest)), total)
            rest.append([slot.cut(0, start) for slot in part])
            if sum(map(count, rest)) < size:
                continue
            yield _batch(join(rest), slots, 0, size)
        for stop in range(start + size, total + 1, size):
            yield _batch(part, slots, start, stop)
            start = stop
        rest = [[slot.cut(start, total) for slot in part]] if start < total else []
    if rest and not drop_last:
        yield _batch(join(rest), slots, 0, sum(map(count, rest)))


def _batch(samples: Samples, slots: Sequence[Slot], start: int, stop: int) -> HostBatch:
    arrays: list[Array] = []
    lods: list[LoD] = []
    one_each = (tuple(range(stop - start + 1)),)
    for (values, offsets), slot in zip(samples, slots, strict=True):
        first, last = offsets.item(start), offsets.item(stop)
        arrays.append(values[first:last].reshape(-1, *slot.shape[1:]).copy())
        if slot.lod_level and last - first > stop - start:
            lods.append((tuple((offsets[start : stop + 1] - first).tolist()),))
        else:
            lods.append(one_each if slot.lod_level else ())
    return HostBatch(arrays, lods)


@functools.lru_cache(4)
def _one_each(count: int) -> Array:
    """Shared, since most slots of a click log have one id a sample."""
    return np.arange(count + 1)


def _offsets(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets
