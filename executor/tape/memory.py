"""Lays a tape's temporaries out in one arena, so that a dead one's memory serves the next."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from feedline.executor.tape.ir import Buffer, Map, View

_ALIGNMENT = 256


class Access(Protocol):
    """An instruction, or a group of them that a linker runs as one."""

    @property
    def reads(self) -> list[View]: ...

    @property
    def writes(self) -> list[View]: ...


class Arena(NamedTuple):
    nbytes: int
    offsets: dict[Buffer, int]


def plan_arena(steps: Sequence[Access]) -> Arena:
    last_use = {view.buffer: step for step in steps for view in (*step.reads, *step.writes)}
    offsets: dict[Buffer, int] = {}
    taken: dict[Buffer, tuple[int, int]] = {}
    nbytes = 0
    for step in steps:
        dying = {v.buffer for v in (*step.reads, *step.writes) if last_use[v.buffer] is step}
        for view in (*step.reads, *step.writes):
            buffer = view.buffer
            if buffer.array is not None or buffer in offsets:
                continue
            donor = _donor(step, dying.intersection(taken)) if view in step.writes else None
            size = -(-buffer.nbytes // _ALIGNMENT) * _ALIGNMENT
            start = offsets[buffer] = offsets[donor] if donor else _best_gap(taken.values(), size)
            taken[buffer] = start, start + size
            nbytes = max(nbytes, start + size)
        for buffer in dying:
            taken.pop(buffer, None)
    return Arena(nbytes, offsets)


def _donor(step: Access, dying: set[Buffer]) -> Buffer | None:
    """An operand that an elementwise result can overwrite, which saves a pass through the cache."""
    if isinstance(step, Map) and step.out.is_whole:
        for view in step.reads:
            alike = (v.same_layout(step.out) for v in step.reads if v.buffer is view.buffer)
            if view.buffer in dying and all(alike):
                return view.buffer
    return None


def _best_gap(taken: Iterable[tuple[int, int]], size: int) -> int:
    """The start of the smallest free range that is large enough, or else the end."""
    gaps, end = [], 0
    for start, stop in sorted(taken):
        if start - end >= size:
            gaps.append((start - end, end))
        end = max(end, stop)
    return min(gaps)[1] if gaps else end
