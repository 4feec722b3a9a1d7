"""What `fluid.io.DataLoader(dataset)` reads: samples by index, and batches of indices."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from feedline.reader.decorators import batched
from feedline.reader.engine.channel import check_capacity
from feedline.unsupported import unsupported_names

__all__ = ["BatchSampler", "Dataset", "default_collate_fn"]


class Dataset:
    def __getitem__(self, idx: int) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__.")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__.")


class BatchSampler:
    """Shuffles with `np.random`, so a seed gives Fluid's order."""

    def __init__(
        self,
        dataset: Dataset | None = None,
        indices: Sequence[int] | None = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        if (dataset is None) == (indices is None):
            raise ValueError("Give BatchSampler either a dataset or indices.")
        self.indices = list(range(len(dataset or ())) if indices is None else indices)
        self.batch_size = check_capacity(batch_size, "batch_size")
        self.shuffle, self.drop_last = shuffle, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        if self.shuffle:
            np.random.shuffle(self.indices)
        return iter(batched(iter(self.indices[:]), self.batch_size, self.drop_last))

    def __len__(self) -> int:
        whole, rest = divmod(len(self.indices), self.batch_size)
        return whole + (rest > 0 and not self.drop_last)


def default_collate_fn(batch: Sequence[Any]) -> list[Any]:
    """Stack each field of the samples. A sample that is an array is one field."""
    fields = [batch] if isinstance(batch[0], np.ndarray) else zip(*batch, strict=True)
    return [np.stack(field) for field in fields]


__getattr__ = unsupported_names(__name__)
