"""Batches of sequences."""

from collections.abc import Sequence

import numpy as np

from feedline.executor.places import Place
from feedline.executor.tensor import Levels, LoDTensor, create_lod_tensor
from feedline.unsupported import unsupported_names

__all__ = ["create_lod_tensor", "create_random_int_lodtensor"]


def create_random_int_lodtensor(
    recursive_seq_lens: Levels, base_shape: Sequence[int], place: Place, low: int, high: int
) -> LoDTensor:
    """Sequences of `np.random` integers from `low` to `high`, both included."""
    values = np.random.randint(low, high + 1, (sum(recursive_seq_lens[-1]), *base_shape), np.int64)
    return create_lod_tensor(values, recursive_seq_lens, place)


__getattr__ = unsupported_names(__name__)
