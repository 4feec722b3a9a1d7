"""The host's unpredictable random numbers. A forked child draws others than its parent."""

import os
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray


@cache
def _generator() -> "np.random.Generator":
    return np.random.default_rng()


def uniform(out: NDArray[Any]) -> None:
    _generator().random(dtype=np.float32, out=out)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_generator.cache_clear)
