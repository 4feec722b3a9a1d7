"""Splits off the work that follows from stable state alone, and does it only when that changes.

In inference that is folding batch norm into the filters, and packing or transforming them.
"""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from feedline.executor.native.kernels.hoisting import hoist
from feedline.executor.native.launch import Launch
from feedline.executor.native.link import NativeTape
from feedline.executor.native.llvm.target import host
from feedline.executor.native.lowering import lower_products
from feedline.executor.stamps import stamps
from feedline.executor.tape.ir import Linked, Loop, Tape
from feedline.executor.tape.memory import Arena
from feedline.executor.tape.sizes import Size

_ALIGNMENT = 64


def link(tape: Tape, arena: Arena) -> Linked:
    stable = {buffer for buffer in tape.buffers() if buffer.stable}

    def is_fixed(size: Any) -> bool:
        return not isinstance(size, Size)

    lasting = set(stable)
    hoist(tape.instructions, lasting, is_fixed)
    steps = lower_products(tape.instructions, host(), lasting)
    early, rest = hoist(steps, stable, is_fixed)
    if not any(isinstance(step, Launch) for step in early):  # it would not repay the checking
        return NativeTape(Tape(steps, tape.symbols), arena)
    return WithPrelude(Tape(early, tape.symbols), Tape(rest, tape.symbols), arena)


@dataclass
class _Results:
    arrays: list[Any]
    watches: list[Any]  # weak references to the state, so that these go when any of it does
    stamps: list[object] | None = None  # of the state that they were made from


class WithPrelude:
    """The prelude's results are further parameters of both tapes."""

    def __init__(self, prelude: Tape, main: Tape, arena: Arena) -> None:
        early, late = list(prelude.buffers()), set(main.buffers())
        self._state = [buffer.position for buffer in early if buffer.position is not None]
        positions = [buffer.position for buffer in late if buffer.position is not None]
        positions += [step.rows.position for step in main.instructions if isinstance(step, Loop)]
        self._count = max(positions + self._state) + 1
        results = [buffer for buffer in early if buffer.is_temporary and buffer in late]
        for number, buffer in enumerate(results):
            buffer.position = self._count + number
        self._sizes = [-(-buffer.nbytes // _ALIGNMENT) * _ALIGNMENT for buffer in results]
        self._prelude, self._main = NativeTape(prelude, arena), NativeTape(main, arena)
        self._kept: dict[tuple[int, ...], _Results] = {}  # by the state's ids: one for each scope
        self.backend, self.nbytes = self._main.backend, sum(self._sizes)

    def __call__(self, parameters: Sequence[Any], sizes: tuple[int, ...]) -> None:
        given = parameters[: self._count]
        state = [given[position] for position in self._state]
        now, key = stamps(state), tuple(map(id, state))
        if (results := self._kept.get(key)) is None:
            forget = partial(_forget, weakref.ref(self), key)
            results = _Results(self._allocate(), [weakref.ref(array, forget) for array in state])
            self._kept[key] = results
        if results.stamps != now:
            self._prelude((*given, *results.arrays), sizes)
            results.stamps = now
        self._main((*given, *results.arrays), sizes)

    def _allocate(self) -> list[Any]:
        block = np.empty(self.nbytes + _ALIGNMENT, np.uint8)
        return np.split(block[-block.ctypes.data % _ALIGNMENT :], np.cumsum(self._sizes))[:-1]


def _forget(owner: "weakref.ref[WithPrelude]", key: tuple[int, ...], _: object) -> None:
    if (linked := owner()) is not None:
        linked._kept.pop(key, None)
