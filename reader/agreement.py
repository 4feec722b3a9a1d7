"""A sum over all ranks, through whichever process group the program has made."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.reader import ranks

_own_sum: Callable[[int], int] | None = None


def set_sum(function: Callable[[int], int] | None) -> None:
    """For feedline's own group, which this folder may not import."""
    global _own_sum
    _own_sum = function


def total(count: int) -> int:
    """All ranks must call it."""
    size = ranks.current().size
    if size == 1:
        return count
    if _own_sum is not None:
        return int(_own_sum(count))
    if ranks.is_initialized(sys.modules.get("torch.distributed")):
        torch = sys.modules["torch"]
        counts = torch.tensor([count], dtype=torch.int64, device="cpu")
        torch.distributed.all_reduce(counts, group=_host_group(torch.distributed.group.WORLD))
        return int(counts)
    if ranks.is_initialized(sys.modules.get("jax.distributed")):
        from jax.experimental.multihost_utils import process_allgather

        return int(np.sum(process_allgather(np.int32(count)), dtype=np.int64))
    raise RuntimeError(
        f"The job has {size} ranks, and this process has no process group to reach them by.\n"
        "  Fix: call feedline.distributed.init(), torch.distributed.init_process_group() or "
        "jax.distributed.initialize() first, and read the pipeline in the rank's own process."
    )


@functools.lru_cache(1)
def _host_group(world: object) -> Any:
    """Apart from the model's, so that a sum neither waits for a GPU nor mixes with its calls."""
    return sys.modules["torch"].distributed.new_group(backend="gloo")
