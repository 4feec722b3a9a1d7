"""torch's samplers. Each computes an epoch's order as one array, which batches are slices of."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline.reader import ranks
from feedline.reader.decorators import batched
from feedline.reader.engine.channel import check_capacity
from feedline.reader.loader.seeding import SeedSource

Indices = NDArray[Any]

_CHUNK = 4096


class ArraySampler(ABC):
    @abstractmethod
    def order(self) -> Indices:
        """The indices of one epoch."""

    @abstractmethod
    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[int]:
        # In chunks, because a Python integer takes five times the memory of an array's.
        return chain.from_iterable(map(np.ndarray.tolist, slices(self.order(), _CHUNK, False)))


class SequentialSampler(ArraySampler):
    """0, 1, 2, ... up to the length of `data_source`."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __len__(self) -> int:
        return len(self.data_source)

    def order(self) -> Indices:
        return np.arange(len(self))


class RandomSampler(ArraySampler):
    """A new permutation each epoch, or `num_samples` draws with or without replacement."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Any = None,
    ) -> None:
        self.data_source = data_source
        self.replacement = _check_flag(replacement, "replacement")
        self._count = None if num_samples is None else check_capacity(num_samples, "num_samples")
        self.seeds = SeedSource(generator, data_source)
        if len(data_source) == 0:
            raise ValueError("Cannot shuffle an empty dataset. Check the path or filter behind it.")

    @property
    def num_samples(self) -> int:
        return self._count or len(self.data_source)

    def __len__(self) -> int:
        return self.num_samples

    def order(self) -> Indices:
        rng, size = np.random.default_rng(self.seeds.draw()), len(self.data_source)
        if self.replacement:
            return rng.integers(size, size=len(self))
        if len(self) == size:
            return rng.permutation(size)
        passes = [rng.permutation(size) for _ in range(0, len(self), size)]
        return np.concatenate(passes)[: len(self)]


class SubsetRandomSampler(ArraySampler):
    """The given indices or keys, in a new order each epoch."""

    def __init__(self, indices: Sequence[Any], generator: Any = None) -> None:
        self.indices = indices
        self.seeds = SeedSource(generator)

    def __len__(self) -> int:
        return len(self.indices)

    def order(self) -> Indices:
        keys = self.indices
        numbers = all(hasattr(key, "__index__") for key in islice(keys, 1))
        array = np.asarray(keys) if numbers else np.fromiter(keys, object, len(keys))
        return np.random.default_rng(self.seeds.draw()).permutation(array)


class WeightedRandomSampler(ArraySampler):
    """`num_samples` indices, each drawn in proportion to its weight."""

    def __init__(
        self, weights: ArrayLike, num_samples: int, replacement: bool = True, generator: Any = None
    ) -> None:
        self.weights = np.asarray(weights, np.float64)
        self.num_samples = check_capacity(num_samples, "num_samples")
        self.replacement = _check_flag(replacement, "replacement")
        self.seeds = SeedSource(generator)
        if self.weights.ndim != 1 or not np.all(np.isfinite(self.weights) & (self.weights >= 0)):
            raise ValueError("weights must be one finite number, 0 or more, for each sample.")
        needed, positive = 1 if replacement else num_samples, np.count_nonzero(self.weights)
        if positive < needed:
            raise ValueError(
                f"Drawing {num_samples} samples with replacement={replacement} takes at least "
                f"{needed} positive weights, but there are {positive}."
            )

    def __len__(self) -> int:
        return self.num_samples

    def order(self) -> Indices:
        rng = np.random.default_rng(self.seeds.draw())
        chances = self.weights / self.weights.sum()
        return rng.choice(len(chances), self.num_samples, self.replacement, chances)


class DistributedSampler(ArraySampler):
    """One rank's share of an order that all ranks agree on. `set_epoch` changes that order.

    For training, shares are made equal: by repeating the first samples, or with `drop_last` by
    cutting the last. For evaluation, `pad=False` gives each sample to exactly one rank.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        *,
        pad: bool = True,
    ) -> None:
        self._size = None if num_replicas is None else check_capacity(num_replicas, "num_replicas")
        self._rank = rank
        self._joined = ranks.Ranks()
        size = self.num_replicas
        if not 0 <= self.rank < size:
            raise ValueError(f"rank must be from 0 to {size - 1} of {size} ranks, not {self.rank}.")
        self.dataset = dataset
        self.shuffle = shuffle
        self.seed = seed
        self.drop_last = drop_last
        self.pad = pad
        self.epoch = 0

    @property
    def num_replicas(self) -> int:
        """Looked up on use, like `rank`: a script may make its process group after its loader."""
        return self._size or self._group().size

    @num_replicas.setter
    def num_replicas(self, size: int) -> None:
        self._size = size

    @property
    def rank(self) -> int:
        return self._group().rank if self._rank is None else self._rank

    @rank.setter
    def rank(self, rank: int) -> None:
        self._rank = rank

    def _group(self) -> ranks.Ranks:
        if self._joined.size == 1:
            self._joined = ranks.current()
        return self._joined

    @property
    def total_size(self) -> int:
        """The number of indices over all ranks."""
        size = len(self.dataset)
        if self.drop_last:
            return size - size % self.num_replicas
        return size + -size % self.num_replicas if self.pad else size

    @property
    def num_samples(self) -> int:
        return len(range(self.rank, self.total_size, self.num_replicas))

    def __len__(self) -> int:
        return self.num_samples

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def order(self) -> Indices:
        shared = np.arange(len(self.dataset))
        if self.shuffle:
            np.random.default_rng([self.seed % 2**64, self.epoch % 2**64]).shuffle(shared)
        return np.resize(shared, self.total_size)[self.rank :: self.num_replicas].copy()


class BatchSampler:
    """Lists of `batch_size` indices from any sampler."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        self.sampler = sampler
        self.batch_size = check_batch_size(batch_size)
        self.drop_last = _check_flag(drop_last, "drop_last")

    def __len__(self) -> int:
        return count_batches(self.sampler, self.batch_size, self.drop_last)

    def __iter__(self) -> Iterator[list[Any]]:
        return batched(self.sampler, self.batch_size, self.drop_last)


def slices(order: Indices, size: int, drop_last: bool) -> Iterator[Indices]:
    whole = len(order) - len(order) % size
    tail = [] if drop_last or whole == len(order) else [order[whole:]]
    return chain(order[:whole].reshape(whole // size, size, *order.shape[1:]), tail)


def count_batches(samples: Any, size: int, drop_last: bool) -> int:
    return len(samples) // size if drop_last else -(-len(samples) // size)


def check_batch_size(size: int) -> int:
    if isinstance(size, bool) or not isinstance(size, int | np.integer) or size < 1:
        raise ValueError(f"batch_size must be a whole number, 1 or more, not {size!r}.")
    return int(size)


def _check_flag(flag: bool, name: str) -> bool:
    if not isinstance(flag, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {flag!r}. Check the arguments' order.")
    return bool(flag)
