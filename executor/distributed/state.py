"""Keeps the ranks' persistable variables equal to rank 0's.

Joint steps change them alike. Anything else, such as a load or the startup program, leaves a
tensor without its mark, and the next joint step copies the unmarked ones from rank 0.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from feedline.executor.cpu.device import HOST
from feedline.executor.distributed.pieces import in_pieces
from feedline.executor.scope import Scope, StoredTensor

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm


def changed(scope: Scope, names: Iterable[str]) -> list[str]:
    return [name for name, t in _with_values(scope, names).items() if not t.same_on_all_ranks]


def follow_first_rank(world: "Intracomm", scope: Scope, names: Iterable[str]) -> None:
    tensors = _with_values(scope, names)
    wanted = set().union(*world.allgather(changed(scope, tensors)))
    offer = [(n, t.array.shape, t.array.dtype) for n, t in tensors.items() if n in wanted]
    for name, shape, dtype in world.bcast(offer):
        tensor = tensors.get(name)
        if world.rank == 0:
            in_pieces(world.Bcast, np.array(tensor).reshape(-1).view(np.uint8))
            continue
        values = np.empty(shape, dtype)
        in_pieces(world.Bcast, values.reshape(-1).view(np.uint8))
        if tensor is not None:
            tensor.assign(values, tensor.device, HOST)
    for tensor in tensors.values():
        tensor.same_on_all_ranks = True


def mark_changed(scope: Scope, names: Iterable[str]) -> None:
    for tensor in _with_values(scope, names).values():
        tensor.same_on_all_ranks = False


@contextmanager
def preserved(scope: Scope, names: Iterable[str]) -> Iterator[None]:
    """Undo what the block does to these variables."""
    copies = []
    for tensor in _with_values(scope, names).values():
        with tensor.device.active():
            copies.append((tensor, tensor.array.copy()))
    try:
        yield
    finally:
        for tensor, copy in copies:
            tensor.assign(copy, tensor.device)


def _with_values(scope: Scope, names: Iterable[str]) -> dict[str, StoredTensor]:
    found = ((name, scope.find_var(name)) for name in names)
    return {name: t for name, t in found if t is not None and t.array is not None}
