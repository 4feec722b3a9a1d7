"""From indices to a batch. This runs wherever the loading is done."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.reader.loader.interop import torch_base

Collate = Callable[[Any], Any]


class Lookup:
    """Asks a map-style dataset for each sample."""

    def __init__(self, dataset: Any, collate: Collate, batched: bool) -> None:
        self.dataset = dataset
        self._collate = collate
        self._batched = batched

    def fetch(self, indices: Any) -> Any:
        try:
            if not self._batched:
                return self._collate(self._samples([indices])[0])
            if type(indices) is np.ndarray:
                indices = indices.tolist()
            several = getattr(self.dataset, "__getitems__", None)
            samples = several(indices) if several else self._samples(indices)
            try:
                return self._collate(samples)
            except Exception as error:
                error.add_note(f"While batching the samples at {indices!r:.400}.")
                raise
        except StopIteration as error:
            raise not_the_end("The dataset or collate_fn") from error

    def _samples(self, indices: Any) -> list[Any]:
        dataset, samples = self.dataset, []
        for index in indices:
            try:
                samples.append(dataset[index])
            except Exception as error:
                error.add_note(f"While loading the sample at index {index!r}.")
                raise
        return samples


class Gather:
    """Takes the rows of a batch from arrays in one call each, with no work per sample."""

    dataset = None  # left out, so that a worker need not import torch for a TensorDataset

    def __init__(self, columns: list[NDArray[Any]], bare: bool, rows: NDArray[Any] | None) -> None:
        self._columns = columns
        self._bare = bare  # the batch is the one array, not a list of it
        self._rows = rows  # which rows of the columns the dataset consists of, if not all

    @classmethod
    def of(cls, dataset: Any) -> "Gather | None":
        """For a numeric array, a TensorDataset or a Subset of those, unless it is customised."""
        if type(dataset) in (np.ndarray, np.memmap) and dataset.dtype.kind in "biufc":
            return cls([np.asarray(dataset)], True, None)
        if _behaves_as(dataset, "TensorDataset"):
            try:
                return cls([tensor.numpy() for tensor in dataset.tensors], False, None)
            except (AttributeError, TypeError, RuntimeError):  # NumPy cannot view them
                return None
        if _behaves_as(dataset, "Subset") and (whole := cls.of(dataset.dataset)):
            rows = np.asarray(dataset.indices, np.intp)
            whole._rows = rows if whole._rows is None else whole._rows[rows]
            return whole
        return None

    def fetch(self, indices: Any) -> Any:
        if type(indices) is not np.ndarray:
            indices = np.fromiter(map(operator.index, indices), np.intp)
        if self._rows is not None:
            indices = self._rows[indices]
        batch = []
        for column in self._columns:
            # take is the faster, but would first copy the whole of a strided array.
            batch.append(column.take(indices, 0) if column.flags.c_contiguous else column[indices])
        return batch[0] if self._bare else batch


def _behaves_as(dataset: object, name: str) -> bool:
    base = torch_base(dataset, name)
    return base is not None and all(
        getattr(type(dataset), method, None) is getattr(base, method, None)
        for method in ("__getitem__", "__getitems__")
    )


def not_the_end(culprit: str) -> RuntimeError:
    return RuntimeError(f"{culprit} raised StopIteration, which would have ended the epoch early.")
