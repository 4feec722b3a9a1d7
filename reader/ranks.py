"""Which process of a distributed job this is, for whatever shards data."""

import os
import sys
from typing import NamedTuple


class Ranks(NamedTuple):
    """This process's place in its job, and on its machine."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0


# Inner launchers come first: each is often started by those after it.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE", "LOCAL_RANK"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_RANK"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),
    ("SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"),
)

_group: Ranks | None = None


def set_group(group: Ranks | None) -> None:
    """Make `group` the answer of `current()`; None goes back to the environment."""
    global _group
    _group = group


def get_group() -> Ranks | None:
    """The group that was set, if any."""
    return _group


def current() -> Ranks:
    """The group that was set, else torch's or JAX's, else the launcher's."""
    if _group is not None and _group.size > 1:
        return _group
    return _of_framework() or _group or of_launcher()


def _of_framework() -> Ranks | None:
    """A process group may be made with no variables, as by `torch.multiprocessing.spawn`."""
    modules = sys.modules
    if is_initialized(modules.get("torch.distributed")):
        torch = modules["torch.distributed"]
        rank, size = torch.get_rank(), torch.get_world_size()
    elif is_initialized(modules.get("jax.distributed")):
        rank, size = modules["jax"].process_index(), modules["jax"].process_count()
    else:
        return None
    launched = of_launcher()  # neither framework knows the rank on this machine
    return Ranks(rank, size, launched.local_rank if launched.size > 1 else _number("LOCAL_RANK"))


def is_initialized(distributed: object) -> bool:
    """torch has no such function in a build without process groups."""
    return bool(getattr(distributed, "is_initialized", bool)())


def of_launcher() -> Ranks:
    """The group of torchrun, mpiexec or Slurm, else a group of one."""
    for rank, size, local_rank in _LAUNCHERS:
        if rank in os.environ and size in os.environ and not _is_batch_script(size):
            found = Ranks(_number(rank), _number(size), _number(local_rank))
            if not 0 <= found.rank < found.size:
                raise ValueError(
                    f"The environment has {rank}={found.rank} and {size}={found.size}, but a rank "
                    "must be at least 0 and below the size. Correct or unset them."
                )
            return found
    return Ranks()


def _is_batch_script(size_variable: str) -> bool:
    """sbatch sets SLURM_NTASKS for its script too, though that one process has no peers."""
    in_allocation = "SLURM_JOB_NODELIST" in os.environ
    return size_variable == "SLURM_NTASKS" and in_allocation and "SLURM_STEP_ID" not in os.environ


def _number(variable: str) -> int:
    text = os.environ.get(variable, "0")
    try:
        return int(text)
    except ValueError:
        raise ValueError(
            f"The environment variable {variable} is {text!r}. Set it to an integer, or unset it."
        ) from None
