"""`cupy.cuda.nccl` for ranks that each have a simulated machine. MPI moves the values."""

import importlib.util
import inspect
import os
import re
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np

from tests.simulated import machine, memory, streams
from tests.simulated.signatures import documented_signature

available = True
NCCL_SUM, NCCL_FLOAT32, NCCL_FLOAT64 = 0, 7, 8
DTYPES = {NCCL_FLOAT32: np.float32, NCCL_FLOAT64: np.float64}


class NcclError(RuntimeError):
    pass


def world():
    from mpi4py import MPI

    return MPI.COMM_WORLD


def get_unique_id():
    return os.urandom(128)


class NcclCommunicator:
    def __init__(self, ndev, commId, rank):
        self.device = streams.current_device()
        ids, ranks, devices = zip(*world().allgather((commId, rank, self.device)), strict=True)
        if len(set(ids)) > 1 or sorted(ranks) != list(range(ndev)) or len(set(devices)) < ndev:
            raise NcclError("NCCL_ERROR_INVALID_USAGE: invalid usage")

    def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
        timeline, here = streams.timeline_at(stream), machine.current()
        if {timeline.device, streams.current_device()} != {self.device}:
            here.violation(f"the communicator of device {self.device} is used on {timeline}")
        if len(set(world().allgather((count, datatype, op)))) > 1 or op != NCCL_SUM:
            raise NcclError("NCCL_ERROR_INVALID_ARGUMENT: the ranks' calls differ")
        source, target = memory.block_at(sendbuf), memory.block_at(recvbuf)
        here.issue("launch", "allReduce", timeline, [source], [target])
        sent = np.frombuffer(source.bytes, DTYPES[datatype], count, sendbuf - source.start)
        received = np.frombuffer(target.bytes, DTYPES[datatype], count, recvbuf - target.start)
        world().Allreduce(sent.copy(), received)


@contextmanager
def installed():
    """Add this module to the fake CuPy, inside `simulate()`."""
    with mock.patch.object(sys.modules["cupy.cuda"], "nccl", sys.modules[__name__], create=True):
        yield


def real_binding():
    """The bytes of CuPy's extension, which cannot be imported without NCCL. None without CuPy."""
    spec = importlib.util.find_spec("cupy_backends")
    found = spec and next(Path(spec.origin).parent.glob("cuda/libs/nccl.*.so"), None)
    return found and found.read_bytes()


def real_parameters(binding, name):
    """The parameters that `name` requires, from the signature that Cython puts in its docstring."""
    line = re.search(rb"\0(%s\(.*?\))[\0\n]" % re.escape(name.encode()), binding)[1].decode()
    parameters = documented_signature(line).parameters.values()
    return [each.name for each in parameters if each.default is inspect.Parameter.empty]
