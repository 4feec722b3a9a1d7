"""What the launcher left for this process: a communicator, and a share of the machine."""

import faulthandler
import os
from typing import TYPE_CHECKING

from feedline.reader import ranks

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

START_SECONDS = 300.0  # for the slowest rank to reach init()

_RANK_VARIABLES = ("PMI_RANK", "PMI_ID", "PMIX_RANK")  # of launchers that may not give a size
_THREAD_VARIABLES = (
    "BLIS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def connect() -> "Intracomm | None":
    """A communicator of our own over all ranks, or None if no launcher started this process."""
    announced = ranks.of_launcher().size
    if announced == 1 and os.environ.keys().isdisjoint(_RANK_VARIABLES):
        return None
    world = _wait_for_every_rank_to_call_init()
    if world.size < announced:
        raise RuntimeError(
            f"The launcher started {announced} processes, but MPI has {world.size} in "
            "this job, so they would train apart.\n  Fix: launch with the mpiexec of the MPI that "
            "mpi4py loads, or with `srun --mpi=pmix` or `--mpi=pmi2`. If feedline only loads the "
            "data, as under torchrun, leave out init()."
        )
    return world


def _wait_for_every_rank_to_call_init() -> "Intracomm":
    """MPICH would wait for ever, holding the GIL, for a rank that failed before it got here."""
    faulthandler.dump_traceback_later(START_SECONDS, exit=True, file=2)
    try:
        from mpi4py import MPI

        return MPI.COMM_WORLD.Dup()
    except (ImportError, RuntimeError) as error:  # mpi4py raises the second if it finds no MPI
        raise ImportError(
            f"A launcher started this process, so its group needs mpi4py and MPI: {error}\n"
            "  Fix: pip install 'feedline[mpi]', and also mpich if this machine has no MPI."
        ) from error
    finally:
        faulthandler.cancel_dump_traceback_later()


def share_machine(world: "Intracomm") -> int:
    """Divide the cores among the ranks that may run on them. Returns the local rank."""
    from mpi4py import MPI

    machine = world.Split_type(MPI.COMM_TYPE_SHARED, key=world.rank)
    local_rank, ours = machine.rank, _cores()
    sharing = sum(not ours.isdisjoint(theirs) for theirs in machine.allgather(ours))
    machine.Free()
    if not any(map(os.environ.get, _THREAD_VARIABLES)):
        _limit_blas(max(1, len(ours) // sharing))
    return local_rank


def _cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def _limit_blas(threads: int) -> None:
    import threadpoolctl

    for library in threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers:
        library.set_num_threads(min(threads, library.num_threads))
