"""Spreads a tape over lanes, with a wait only where one lane needs what another has touched."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from feedline.executor.cpu.splitting import cost, split
from feedline.executor.tape.ir import Buffer, Instruction

_WAKE_UP = 15.0  # microseconds
_TINY = 10.0  # such calls mostly hold the GIL, so a second lane would only get in their way


class Signal(NamedTuple):
    to: int


class Wait(NamedTuple):
    on: int


Lane = list[Instruction | Signal | Wait]


def schedule(
    instructions: Sequence[Instruction], lanes: int, address: Callable[[Buffer], int]
) -> list[Lane]:
    """Between two lanes, signals and waits pair up in order."""
    if lanes == 1:
        return [list(instructions)]
    pieces = [split(instruction, lanes) for instruction in instructions]
    accesses = sum(len(p.args) + 2 for shares in pieces for share in shares for p in share)
    board = _Board(lanes, _Footprints(accesses, address))
    for shares in pieces:
        # Pieces of one instruction may interleave in memory, but never depend on each other.
        blockers = [[board.blockers(piece) for piece in share] for share in shares]
        for lane, share in enumerate(shares):
            for piece, after in zip(share, blockers[lane], strict=True):
                board.place(
                    piece, lane if len(shares) > 1 else board.best_lane(piece, after), after
                )
    return board.finish()


class _Footprints:
    """The byte ranges that the tasks placed so far read and write."""

    def __init__(self, capacity: int, address: Callable[[Buffer], int]) -> None:
        self._address, self._count = address, 0
        self._table = np.zeros((5, capacity), np.int64)  # low, high, is a write, lane, position

    def _ranges(self, task: Instruction) -> list[tuple[int, int, bool]]:
        if task.out is None:  # a check: nothing may start before it has passed
            return [(0, 2**62, True)]
        ranges = []
        for views, writes in ((task.reads, False), (task.writes, True)):
            for view in views:
                start, (low, high) = self._address(view.buffer), view.extent
                ranges.append((start + low, start + high, writes))
        return ranges

    def add(self, task: Instruction, lane: int, position: int) -> None:
        for touched in self._ranges(task):
            self._table[:, self._count] = *touched, lane, position
            self._count += 1

    def conflicts(self, task: Instruction) -> dict[int, int]:
        """For each lane, the position of its last task that must come before this one."""
        low, high, wrote, lanes, positions = self._table[:, : self._count]
        clash = np.zeros(self._count, bool)
        for start, stop, writes in self._ranges(task):
            overlap = (low < stop) & (high > start)
            clash |= overlap if writes else overlap & (wrote == 1)
        return dict(zip(lanes[clash].tolist(), positions[clash].tolist(), strict=True))


class _Board:
    """List scheduling against a simulated clock."""

    def __init__(self, lanes: int, footprints: _Footprints) -> None:
        self._footprints = footprints
        self.blockers = footprints.conflicts
        # For each lane: its tasks, each with its waits and signals; when they end; and the last
        # task of every other lane that it has waited for.
        self._tasks: list[list[Lane]] = [[] for _ in range(lanes)]
        self._ends: list[list[float]] = [[] for _ in range(lanes)]
        self._seen = [[-1] * lanes for _ in range(lanes)]

    def _pending(self, lane: int, after: dict[int, int]) -> dict[int, int]:
        return {o: at for o, at in after.items() if o != lane and at > self._seen[lane][o]}

    def _start(self, lane: int, after: dict[int, int]) -> float:
        ready = [self._ends[o][at] + _WAKE_UP for o, at in self._pending(lane, after).items()]
        return max([0.0, *self._ends[lane][-1:], *ready])

    def best_lane(self, task: Instruction, after: dict[int, int]) -> int:
        lanes = range(1 if cost(task) < _TINY else len(self._tasks))
        return min(lanes, key=lambda lane: self._start(lane, after))

    def place(self, task: Instruction, lane: int, after: dict[int, int]) -> None:
        self._ends[lane].append(self._start(lane, after) + cost(task))
        pending = self._pending(lane, after)
        for other, at in pending.items():
            self._tasks[other][at].append(Signal(lane))
            self._seen[lane][other] = at
        self._footprints.add(task, lane, len(self._tasks[lane]))
        self._tasks[lane].append([*map(Wait, pending), task])

    def finish(self) -> list[Lane]:
        while len(self._tasks) > 1 and not self._tasks[-1]:
            self._tasks.pop()
        return [list(chain.from_iterable(tasks)) for tasks in self._tasks]
