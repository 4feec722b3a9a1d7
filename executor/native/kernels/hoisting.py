"""Moves work whose result would be the same every time out of the instructions that repeat."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any

from feedline.executor.native.launch import Launch
from feedline.executor.tape.ir import Buffer, Instruction, Map, Scalar, View
from feedline.executor.tape.numbers import rows_of
from feedline.executor.tape.sizes import example


def written_by(instructions: Sequence[Instruction]) -> Counter[Buffer]:
    return Counter(view.buffer for step in instructions for view in step.writes)


def is_same_in_every_row(size: Any) -> bool:
    return rows_of(size) is None


def sizes_of(arg: Any) -> list[Any]:
    if isinstance(arg, View):
        return [arg.buffer.nbytes, arg.offset, *arg.shape, *arg.strides]
    return [arg.size if isinstance(arg, Scalar) else arg]


def hoist(
    instructions: Sequence[Instruction],
    lasting: set[Buffer],
    is_fixed: Callable[[Any], bool],
    staying: Collection[Buffer] = (),
) -> tuple[list[Instruction], list[Instruction]]:
    """Those that follow from `lasting` buffers and fixed sizes alone, and the rest.

    Their results are added to `lasting`. Nothing that writes to a `staying` buffer is moved.
    """
    writers = written_by(instructions)

    def can_move(step: Instruction) -> bool:
        if not isinstance(step, Map | Launch):
            return False
        results = {view.buffer for view in step.writes}
        sources = {view.buffer for view in step.reads} - (
            results if isinstance(step, Launch) else set()
        )
        if not (sources and sources <= lasting):
            return False
        largest = max(example(buffer.nbytes) for buffer in sources)
        return (
            all(b.is_temporary and writers[b] == 1 and b not in staying for b in results)
            and all(is_fixed(size) for arg in (step.out, *step.args) for size in sizes_of(arg))
            and (isinstance(step, Launch) or example(step.out.buffer.nbytes) <= largest)
        )

    before: list[Instruction] = []
    rest: list[Instruction] = []
    for step in instructions:
        if can_move(step):
            before.append(step)
            lasting.update(view.buffer for view in step.writes)
        else:
            rest.append(step)
    return before, rest
