"""Keeps the ranks' persistable variables equal to rank 0's.

Joint steps change them alike. Anything else, such as a load or the startup program, leaves a
tensor without its mark, and the next joint step copies the unmarked ones from rank 0.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from feedline.executor.cpu.device import HOST
from feedline.executor.scope import Scope, StoredTensor
from feedline.program.graph import Block

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm


class SharedState:
    def __init__(self, block: Block, scope: Scope) -> None:
        self._scope = scope
        self._names = [name for name, var in block.vars.items() if var.persistable]
        self._tensors: dict[str, StoredTensor] = {}

    def changed(self) -> list[str]:
        self._tensors = self._tensors or _with_values(self._scope, self._names)
        return [name for name, tensor in self._tensors.items() if not tensor.same_on_all_ranks]

    def follow_first_rank(self, world: "Intracomm") -> None:
        self._tensors = tensors = _with_values(self._scope, self._names)
        wanted = set().union(*world.allgather(self.changed()))
        offer = [(n, t.array.shape, t.array.dtype) for n, t in tensors.items() if n in wanted]
        for name, shape, dtype in world.bcast(offer):
            tensor = tensors.get(name)
            if world.rank == 0:
                world.Bcast(np.array(tensor).reshape(-1).view(np.uint8))
                continue
            values = np.empty(shape, dtype)
            world.Bcast(values.reshape(-1).view(np.uint8))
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
