"""Sorts instructions into stages. All generated work within a stage can share one launch.

Each instruction runs as late as it can. That puts a value next to its use, where it can stay in a
register, and brings the updates of all parameters together at the end.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from feedline.executor.cuda.fusion.lower import Fold, Spread
from feedline.executor.tape.ir import Buffer, Call, Instruction, View

_OVERLAP_EFFORT = 2000
_ORIGIN = np.zeros(1, np.uint8)


@dataclass(eq=False)
class Group:
    """One Call, or instructions of one shape that meet only at equal indices and so form a loop."""

    instructions: list[Instruction]
    depth: int  # stages that follow

    @property
    def folds(self) -> list[Fold]:
        return [member for member in self.instructions if isinstance(member, Fold)]


class _Access(NamedTuple):
    instruction: Instruction
    view: View
    writes: bool
    pointwise: bool  # each pass of the loop touches just the element at its own index


def schedule(instructions: Sequence[Instruction]) -> list[list[Group]]:
    later: dict[Buffer, list[_Access]] = defaultdict(list)
    groups: dict[Instruction, Group] = {}
    for instruction in reversed(instructions):
        accesses = list(_accesses(instruction))
        group, partners = Group([instruction], 0), []
        for ours in accesses:
            for theirs in later[ours.view.buffer]:
                other = groups[theirs.instruction]
                if other.depth < group.depth or not _conflict(ours, theirs):
                    continue
                fuses = ours.pointwise and theirs.pointwise and ours.view.same_layout(theirs.view)
                group.depth = max(group.depth, other.depth + (not fuses))
                partners.append(other)
        _absorb(group, [other for other in dict.fromkeys(partners) if other.depth == group.depth])
        groups.update(dict.fromkeys(group.instructions, group))
        for access in accesses:
            later[access.view.buffer].append(access)
    stages = defaultdict(list)
    for group in dict.fromkeys(map(groups.__getitem__, instructions)):
        stages[group.depth].append(group)
    return [stages[depth] for depth in sorted(stages, reverse=True)]


def _absorb(group: Group, partners: list[Group]) -> None:
    """One loop can reduce in only one way. If these differ, `group` goes a stage before them."""
    folds = [fold for each in (group, *partners) for fold in each.folds]
    if len({(fold.axes, fold.out.shape) for fold in folds}) > 1:
        group.depth += 1
    else:
        group.instructions += [member for other in partners for member in other.instructions]


def _accesses(instruction: Instruction) -> Iterator[_Access]:
    for view in instruction.reads:
        yield _Access(instruction, view, False, not isinstance(instruction, Call | Spread))
    for view in instruction.writes:
        yield _Access(instruction, view, True, not isinstance(instruction, Call | Fold))


def _conflict(first: _Access, second: _Access) -> bool:
    """Whether their order matters. Interleaved views, such as a pool's cells, do not overlap."""
    if not (first.writes or second.writes):
        return False
    try:
        return np.shares_memory(_bytes(first.view), _bytes(second.view), _OVERLAP_EFFORT)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _bytes(view: View) -> Any:
    """An array with the view's addresses, relative to an origin. It is never read."""
    shape, strides = (2, *view.shape, view.dtype.itemsize), (view.offset, *view.strides, 1)
    return as_strided(_ORIGIN, shape, strides)[1]
