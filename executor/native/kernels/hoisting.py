"""Moves work whose result would be the same every time out of the instructions that repeat."""

from collections import Counter
from collections.abc import Callable, Sequence

from feedline.executor.native.launch import Launch
from feedline.executor.tape.ir import Buffer, Instruction, Map, Reduce, Scalar, View
from feedline.executor.tape.sizes import rows_of


def written_by(instructions: Sequence[Instruction]) -> Counter[Buffer]:
    return Counter(view.buffer for step in instructions for view in step.writes)


def is_same_in_every_row(view: View) -> bool:
    return rows_of(view.offset, *view.shape, *view.strides) is None


def hoist(
    instructions: Sequence[Instruction], lasting: set[Buffer], may_keep: Callable[[Buffer], bool]
) -> tuple[list[Instruction], list[Instruction]]:
    """Those that follow from `lasting` buffers alone, whose results join them, and the rest."""
    writers = written_by(instructions)
    before: list[Instruction] = []
    rest: list[Instruction] = []
    for step in instructions:
        results = {view.buffer for view in step.writes}
        if (
            isinstance(step, Map | Reduce | Launch)
            and all(b.is_temporary and writers[b] == 1 and may_keep(b) for b in results)
            and all(view.buffer in lasting or view.buffer in results for view in step.reads)
            and all(is_same_in_every_row(view) for view in (*step.reads, *step.writes))
            and not any(isinstance(arg, Scalar) or rows_of(arg) for arg in step.args)
        ):
            before.append(step)
            lasting |= results
        else:
            rest.append(step)
    return before, rest
