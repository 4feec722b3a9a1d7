"""Lays a tape's temporaries out in an arena, so that a dead one's memory serves the next."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from feedline.executor.tape.ir import Linked, Map
from feedline.executor.tape.sizes import evaluator, key, peak
from feedline.executor.tape.views import Buffer, View

_ALIGNMENT = 256
_HEADROOM = 8  # a size that has grown once gets an eighth more, as it may well grow again


class Access(Protocol):
    """An instruction, or a group that a linker runs as one. A loop also has `body` and `rows`."""

    @property
    def reads(self) -> list[View]: ...

    @property
    def writes(self) -> list[View]: ...


class Plan(NamedTuple):
    nbytes: int
    offsets: dict[Buffer, int]


@dataclass(eq=False)
class _Slot:
    """A place that is taken from step `first` to step `last`, by each of `buffers` in turn."""

    first: int
    last: int
    buffers: list[Buffer]


class Layout:
    """Offsets are planned for a capacity, and again only when a temporary outgrows it."""

    def __init__(self, steps: Sequence[Access]) -> None:
        self._slots = _slots(steps)
        needs = {buffer: peak(buffer.nbytes) for slot in self._slots for buffer in slot.buffers}
        distinct = {key(need): need for need in needs.values()}
        numbers = {name: number for number, name in enumerate(distinct)}
        self._numbers = {buffer: numbers[key(need)] for buffer, need in needs.items()}
        self._needs = evaluator(tuple(distinct.values()))
        self._planned: tuple[list[int], Plan] | None = None

    def fit(self, sizes: Sequence[int]) -> Plan:
        needs, planned = self._needs(sizes), self._planned
        if planned is None:
            capacities = list(needs)
        elif all(map(int.__le__, needs, planned[0])):
            return planned[1]
        else:
            pairs = zip(needs, planned[0], strict=True)
            capacities = [had if need <= had else need + need // _HEADROOM for need, had in pairs]
        plan = self._plan(capacities)
        self._planned = capacities, plan
        return plan

    def place(self, arena: "Arena", sizes: Sequence[int]) -> tuple[Any, dict[Buffer, int]]:
        """A block that is large enough, and the offsets in it."""
        plan = self.fit(sizes)
        try:
            return arena.reserve(plan.nbytes), plan.offsets
        except MemoryError:
            self._planned = None  # or smaller inputs would ask for as much
            raise

    def _plan(self, capacities: Sequence[int]) -> Plan:
        """Largest first, each at the lowest offset that is free for as long as it lives."""
        slots = self._slots
        needs = [max(0, *(capacities[self._numbers[b]] for b in slot.buffers)) for slot in slots]
        sizes = -(-np.array(needs, np.int64) // _ALIGNMENT) * _ALIGNMENT
        order = np.argsort(-sizes, kind="stable")
        first, last = (
            np.array([getattr(slots[n], end) for n in order]) for end in ("first", "last")
        )
        starts, ends = np.zeros((2, len(slots)), np.int64)
        offsets = {}
        for at, number in enumerate(order.tolist()):
            (rivals,) = ((first[:at] <= last[at]) & (last[:at] >= first[at])).nonzero()
            start = 0
            if len(rivals):
                rivals = rivals[starts[rivals].argsort()]
                free = np.maximum.accumulate(ends[rivals])  # the first free byte after each
                gaps = starts[rivals[1:]] - free[:-1] >= sizes[number]
                if starts[rivals[0]] < sizes[number]:
                    start = int(free[gaps.argmax() if gaps.any() else -1])
            starts[at], ends[at] = start, start + sizes[number]
            offsets.update(dict.fromkeys(slots[number].buffers, start))
        return Plan(int(ends.max(initial=0)), offsets)


def _in_order(steps: Sequence[Access]) -> Iterator[tuple[Access | None, list[Buffer]]]:
    """Each step with its temporaries. Those that a loop shares are used at both of its ends."""
    used = [_temporaries(step) for step in steps]
    for at, step in enumerate(steps):
        if not hasattr(step, "body") or not hasattr(step, "rows"):
            yield step, used[at]
            continue
        outside = {buffer for other in (*used[:at], *used[at + 1 :]) for buffer in other}
        shared = [buffer for buffer in used[at] if buffer in outside]
        yield None, shared
        yield from _in_order(step.body)
        yield None, shared


def _temporaries(step: Access) -> list[Buffer]:
    return [view.buffer for view in (*step.reads, *step.writes) if view.buffer.is_temporary]


def _slots(steps: Sequence[Access]) -> list[_Slot]:
    uses = list(_in_order(steps))
    last_use = {buffer: at for at, (_, buffers) in enumerate(uses) for buffer in buffers}
    slots: dict[Buffer, _Slot] = {}
    for at, (step, buffers) in enumerate(uses):
        for buffer in buffers:
            if buffer in slots:
                continue
            dying = (d for d in _donors(step, buffer) if d in slots and last_use[d] == at)
            free = (slots[donor] for donor in dying if slots[donor].buffers[-1] is donor)
            slot = slots[buffer] = next(free, None) or _Slot(at, at, [])
            slot.buffers.append(buffer)
            slot.last = last_use[buffer]
    return list(dict.fromkeys(slots.values()))


def _donors(step: Access | None, result: Buffer) -> Iterator[Buffer]:
    """Operands that an elementwise result can overwrite, which saves a pass through the cache."""
    if not isinstance(step, Map):
        yield from getattr(step, "donors", {}).get(result, ())  # a fused loop names its own
    elif result is step.out.buffer and step.out.is_whole:
        for view in step.reads:
            if all(v.same_layout(step.out) for v in step.reads if v.buffer is view.buffer):
                yield view.buffer


class Arena(threading.local):
    """The temporaries of all tapes that a thread runs on one device. It grows and never shrinks."""

    def __init__(self, allocate: Callable[[int], Any]) -> None:
        self._allocate = allocate
        self._in_use = False
        self.release()

    def release(self) -> None:
        self.block: Any = None
        # What a linked tape has made that points into the block, and must go with it.
        self.bindings: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()

    def reserve(self, nbytes: int) -> Any:
        """The block, as bytes. It is the same object, and keeps its contents, until it grows."""
        if self.block is None or self.block.size < nbytes:
            self.release()
            self.block = self._allocate(max(nbytes, _ALIGNMENT))
        return self.block

    def run(self, linked: Linked, parameters: Sequence[Any], sizes: tuple[int, ...]) -> None:
        """A run that interrupts another, as a signal handler's can, gets a block of its own."""
        if self._in_use:
            outer = self.block, self.bindings
            self.release()
            try:
                return linked(parameters, sizes)
            finally:
                self.block, self.bindings = outer
        try:
            self._in_use = True
            return linked(parameters, sizes)
        finally:
            self._in_use = False
