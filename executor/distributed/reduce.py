"""The sum of a flat buffer over all ranks, in place."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from feedline.executor.devices import Array, Device
from feedline.executor.distributed.job import Job
from feedline.executor.distributed.pieces import in_pieces

_sums: dict[Device, Callable[[Array], None]] = {}


def all_reduce(job: Job, device: Device, flat: Array) -> None:
    """Takes float32 or float64. The device must be active."""
    if device not in _sums:
        _sums[device] = _connect(job, device)
    _sums[device](flat)


def _connect(job: Job, device: Device) -> Callable[[Array], None]:
    if device.xp is not np:
        return _Nccl(job, device).sum
    from mpi4py import MPI

    return partial(in_pieces, partial(job.world.Allreduce, MPI.IN_PLACE))


class _Nccl:
    def __init__(self, job: Job, device: Any) -> None:
        from cupy.cuda import nccl

        if not nccl.available:
            raise ImportError(
                "Training on CUDA places over several ranks needs NCCL, which CuPy did not find.\n"
                "  Fix: pip install nvidia-nccl-cu12 or nvidia-nccl-cu13, whichever matches CuPy."
            )
        rank, size, _ = job.ranks
        token = job.world.bcast(nccl.get_unique_id() if rank == 0 else None)
        try:
            self._communicator = nccl.NcclCommunicator(size, token, rank)
        except RuntimeError as error:
            raise RuntimeError(
                f"NCCL could not connect rank {rank} on {device.place}: {error}\n  Fix: give each "
                "rank a GPU of its own, as with fluid.CUDAPlace(group.local_rank). NCCL_DEBUG=WARN "
                "shows other causes."
            ) from error
        self._types = {np.dtype("f4"): nccl.NCCL_FLOAT32, np.dtype("f8"): nccl.NCCL_FLOAT64}
        self._operation, self._stream = nccl.NCCL_SUM, device.stream

    def sum(self, flat: Array) -> None:
        """Only queued: the compute stream orders it between the backward pass and the update."""
        address, kind = flat.data.ptr, self._types[flat.dtype]
        self._communicator.allReduce(
            address, address, flat.size, kind, self._operation, self._stream.ptr
        )
