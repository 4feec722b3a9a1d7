"""Before any collective, every rank says what it has come for.

MPI and NCCL wait for ever when ranks make different calls. A roll call is the same call wherever
it is made, so a rank that is out of data, elsewhere in the script or exiting is found out here.
"""

import enum
import os
import struct
import time
from typing import TYPE_CHECKING, NamedTuple

from feedline.executor.signals import attend_if_overdue

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm, Request

_WIRE = struct.Struct("<BII??")
_EAGER_SECONDS = 0.002
_LONGEST_NAP = 0.005


class Purpose(enum.IntEnum):
    STEP = enum.auto()
    OUT_OF_DATA = enum.auto()
    MEET = enum.auto()
    LEAVE = enum.auto()


class Answer(NamedTuple):
    purpose: int
    subject: int = 0  # a checksum of what is to be exchanged
    batches: int = 0  # in hand for this step
    restarted: bool = False  # its reader has begun an epoch since the last joint step
    changed: bool = False  # its state has been written since then


def call_roll(world: "Intracomm", answer: Answer) -> list[Answer]:
    """Every rank's answer, in order. It involves no device."""
    ours = _WIRE.pack(*answer)
    everyone = bytearray(len(ours) * world.size)
    _await(world.Iallgather(ours, everyone))
    return list(map(Answer._make, _WIRE.iter_unpack(everyone)))


def _await(request: "Request") -> None:
    """MPI's own wait spins, on a core that a slower rank may need, and ignores Ctrl-C."""
    began = time.monotonic()
    while not request.Test():
        attend_if_overdue()
        waited = time.monotonic() - began
        if waited < _EAGER_SECONDS and hasattr(os, "sched_yield"):
            os.sched_yield()
        else:
            time.sleep(min(waited / 50, _LONGEST_NAP))
