"""Finds the nests around a row reduction that can all work through the same few rows at a time.

Softmax and layer norm then read and write memory once, as their other passes stay in the cache.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from feedline.executor.fusion.nest import Nest
from feedline.executor.tape.ir import Instruction
from feedline.executor.tape.sizes import Int, exact_quotient, generic, key, same
from feedline.executor.tape.views import View

_MAX_ROW = 1 << 15  # elements; a longer one leaves the cache anyway
_MAX_NESTS = 8


@dataclass(frozen=True, eq=False)
class RowChain(Instruction):
    """Nests whose first axes are each a multiple of `rows`. No row needs another's results."""

    nests: tuple[Nest, ...]
    rows: Int

    @property
    def reads(self) -> list[View]:
        return [view for nest in self.nests for view in nest.reads]

    @property
    def writes(self) -> list[View]:
        return [view for nest in self.nests for view in nest.writes]


def chain_rows(instructions: Sequence[Instruction]) -> list[Instruction]:
    done: list[Instruction] = []
    waiting = list(reversed(instructions))
    while waiting:
        first = waiting.pop()
        if not (isinstance(first, Nest) and _reduces_rows(first)):
            done.append(first)
            continue
        nests, rows = [first], first.shape[0]
        for source, at_end in ((waiting, True), (done, False)):
            while source and isinstance(other := source[-1], Nest) and _joins(other, nests, rows):
                nests.insert(len(nests) if at_end else 0, other)
                source.pop()
        done.append(RowChain("rows", None, (), tuple(nests), rows) if nests[1:] else first)
    return done


def row_place(view: View, rows: Int) -> tuple[Int, Int] | None:
    """The offset of a nest's view and the bytes from row to row, if rows do not interleave."""
    count = exact_quotient(view.shape[0], rows)
    (low, high), stride = view.part(0, 0, count).extent, view.strides[0] * count
    gap = stride - (high - low)
    is_apart = isinstance(gap, int) and gap >= 0 and same(low, view.offset)
    return (view.offset, stride) if is_apart else None


def _reduces_rows(nest: Nest) -> bool:
    is_short = generic(prod(nest.shape[1:])) <= _MAX_ROW
    return is_short and bool(nest.merged_axes) and _keeps_rows_apart(nest)


def _keeps_rows_apart(nest: Nest) -> bool:
    return 0 not in nest.merged_axes and all(step.kind != "index" for step in nest.body)


def _joins(nest: Nest, chain: Sequence[Nest], rows: Int) -> bool:
    count = exact_quotient(nest.shape[0], rows)
    if count is None or len(chain) >= _MAX_NESTS or not _keeps_rows_apart(nest):
        return False
    theirs = [view for other in chain for view in other.reads]
    written = {view.buffer for each in (nest, *chain) for view in each.writes}
    pairs = [(a, b) for a in nest.reads for b in theirs if a.buffer is b.buffer]

    def place(view: View) -> Any:
        return key(row_place(view, rows))

    return bool(pairs) and all(
        place(a) is not None and place(a) == place(b) for a, b in pairs if a.buffer in written
    )
