"""Keeps what a loop's body made for a later loop over the same rows, as a gradient needs."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from feedline.executor.tape.ir import Instruction, Loop, Map, rewritten
from feedline.executor.tape.numbers import rows_of, source
from feedline.executor.tape.sizes import Int, symbol
from feedline.executor.tape.symbols import NotTraceable, Symbols
from feedline.executor.tape.views import Buffer, View

_UNIT = 64  # bytes; each iteration's place starts at a multiple


def keep_frames(
    instructions: Sequence[Instruction], born_in_loops: Collection[Buffer], symbols: Symbols
) -> list[Instruction]:
    """Give such a temporary a place for each iteration, through a column of offsets."""
    if not any(isinstance(instruction, Loop) for instruction in instructions):
        return list(instructions)
    users: dict[Buffer, dict[Instruction, None]] = defaultdict(dict)
    for instruction in instructions:
        views = [*instruction.reads, *instruction.writes]
        if not isinstance(instruction, Loop) and any(rows_of(v.offset, v.size) for v in views):
            raise NotTraceable("a size of one iteration is used after its loop")
        for view in views:
            if view.buffer.is_temporary:
                users[view.buffer][instruction] = None
    starts: dict[Buffer, Int] = {}
    carried: list[Instruction] = []
    for buffer, (first, *later) in users.items():
        if not isinstance(first, Loop):
            continue
        if buffer in born_in_loops and later:
            if any(not isinstance(other, Loop) or other.rows is not first.rows for other in later):
                raise NotTraceable("an array of one iteration is used after its loop")
            starts[buffer] = _spread(buffer, first, symbols)
        elif buffer not in born_in_loops and not later:
            # A use outside the loop tells linkers that it lasts from one iteration to the next.
            whole = View(buffer, 0, (buffer.nbytes,), (1,), np.dtype(np.uint8))
            carried.append(Map("copy", whole, (np.uint8(0),), label=first.label))

    def moved(arg: Any) -> Any:
        framed = isinstance(arg, View) and arg.buffer in starts
        return arg._replace(offset=arg.offset + starts[arg.buffer]) if framed else arg

    return carried + [rewritten(i, moved) if isinstance(i, Loop) else i for i in instructions]


def _spread(buffer: Buffer, loop: Loop, symbols: Symbols) -> Int:
    """Enlarge a buffer to hold all iterations, and return where the current one starts."""
    each = f"0 * s{loop.rows.symbols[0]} - (-{source(buffer.nbytes)} // {_UNIT})"
    units = symbol(symbols, each, loop.rows).source
    buffer.nbytes = _UNIT * symbol(symbols, f"int({units}.sum())")
    return _UNIT * symbol(symbols, f"{units}.cumsum() - {units}", loop.rows)
