"""The processes that a launcher started together."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline.executor.distributed import failure, job, launch
from feedline.reader import agreement, ranks


@dataclass(frozen=True)
class Group:
    """This process is number `rank` of `size`, and number `local_rank` on its machine."""

    rank: int
    size: int
    local_rank: int

    def sum(self, value: ArrayLike) -> Any:
        """The total over all ranks: a number for a number, else an array. All ranks must call it.

        Integers add up in int64 and floats in float64, to the same bits on every rank.
        """
        parts = [_as_numbers(value)]
        if (joined := self._meet("sum()")) is not None:
            parts = joined.world.allgather(parts[0])
        # A plain number suits any shape: a rank that had no data still holds the 0 it began with.
        if len({part.shape for part in parts} - {()}) > 1:
            shapes = [list(part.shape) for part in parts]
            raise ValueError(f"sum() needs one shape on every rank, but the ranks gave {shapes}.")
        total = functools.reduce(np.add, parts)
        return total if total.ndim else total.item()

    def barrier(self) -> None:
        """Wait until all ranks have called it."""
        self._meet("barrier()")

    def _meet(self, call: str) -> job.Job | None:
        if self.size == 1:
            return None
        if job.current is None:
            raise RuntimeError(f"{call} is for the ranks themselves, not their worker processes.")
        job.current.meet(call)
        return job.current


@functools.cache
def init() -> Group:
    """Join the job that mpiexec or srun started. Without a launcher, this is a group of one.

    From here on `with_data_parallel` trains over all ranks, data is sharded by the group, and a
    failure on any rank ends them all. Later calls return the same group.
    """
    if inherited := ranks.get_group():  # by a worker that has imported the script
        return Group(*inherited)
    place, world = ranks.Ranks(), launch.connect()
    if world is not None and world.size > 1:
        place = ranks.Ranks(world.rank, world.size, launch.share_machine(world))
        job.current = job.Job(world, place)
        failure.watch(world, job.current.leave)
        agreement.set_sum(Group(*place).sum)
    ranks.set_group(place)
    return Group(*place)


def _as_numbers(value: Any) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except ValueError:  # such as [hits, rows], where the first is a fetch of shape [1]
        array = np.asarray([np.squeeze(item) for item in value])
    if array.dtype.kind not in "biuf":
        raise TypeError(f"sum() takes a number or an array of numbers, not {value!r}.")
    return array.astype(np.float64 if array.dtype.kind == "f" else np.int64)
