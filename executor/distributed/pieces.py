"""Collectives on arrays of any size. Open MPI refuses a message of 2**31 items."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

MAX_ITEMS = 1 << 30


def in_pieces(collective: Callable[[NDArray[Any]], object], flat: NDArray[Any]) -> None:
    for start in range(0, flat.size, MAX_ITEMS):
        collective(flat[start : start + MAX_ITEMS])
