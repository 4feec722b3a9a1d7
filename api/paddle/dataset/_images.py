"""Turns stored bytes into float samples with no Python code per sample."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

Sample = tuple[NDArray[np.float32], int]
Reader = Callable[[], Iterator[Sample]]

_CHUNK_PIXELS = 200_000  # enough to hide NumPy's cost per call, and few enough to stay in cache


def labelled_rows(
    pixels: NDArray[Any], labels: NDArray[Any], *, divisor: float, offset: float = 0.0
) -> Iterator[Sample]:
    """Yield `(row / divisor + offset, label)`. The rows are new memory, the user's to edit."""
    step = max(1, _CHUNK_PIXELS // max(1, pixels.shape[1]))

    def chunk(start: int) -> Iterator[Sample]:
        rows = pixels[start : start + step].astype(np.float32)
        rows /= divisor
        if offset:
            rows += offset
        return zip(rows, labels[start : start + step].tolist(), strict=False)

    return chain.from_iterable(map(chunk, range(0, len(pixels), step)))
