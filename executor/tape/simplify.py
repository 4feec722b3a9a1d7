"""Rewrites that make a tape shorter on any device."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from feedline.executor.tape.ir import Buffer, Instruction, Map, Tape, View


def simplify(instructions: Sequence[Instruction]) -> Tape:
    return Tape(_forward_copies(drop_unused(instructions)))


def drop_unused(instructions: Sequence[Instruction]) -> list[Instruction]:
    """Keep the checks, and whatever leads to memory that outlives the step."""
    live: set[Buffer] = set()
    kept = []
    for instruction in reversed(instructions):
        out = instruction.out
        if out is None or out.buffer.array is not None or out.buffer in live:
            kept.append(instruction)
            live.update(view.buffer for view in instruction.reads)
    return kept[::-1]


def users(instructions: Sequence[Instruction]) -> dict[Buffer, list[int]]:
    """The positions of the instructions that read or write each buffer."""
    found = defaultdict(list)
    for position, instruction in enumerate(instructions):
        for buffer in {view.buffer for view in (*instruction.reads, *instruction.writes)}:
            found[buffer].append(position)
    return found


def _forward_copies(instructions: list[Instruction]) -> list[Instruction]:
    """Compute a temporary straight into the place that it would be copied to."""
    uses, dropped = users(instructions), set()
    for position, copy in enumerate(instructions):
        if not (isinstance(copy, Map) and copy.name == "copy" and copy.reads):
            continue
        (source,), target = copy.reads, copy.out
        if source.buffer.array is not None or not source.is_whole or source.dtype != target.dtype:
            continue
        span = uses[source.buffer]
        if _is_disturbed(instructions, position, span, uses[target.buffer]):
            continue
        moved = [_moved(instructions[at], source, target) for at in span]
        if None not in moved:
            for at, instruction in zip(span, moved, strict=True):
                assert instruction is not None
                instructions[at] = instruction
            dropped.add(position)
            uses[target.buffer] = sorted({*uses[target.buffer], *span})
    return [i for position, i in enumerate(instructions) if position not in dropped]


def _is_disturbed(
    instructions: Sequence[Instruction], position: int, span: list[int], target_uses: list[int]
) -> bool:
    """Whether the copy's source changes after it, or its target is used while the source lives."""
    (source,), (target,) = instructions[position].reads, instructions[position].writes
    later = (view for at in span if at > position for view in instructions[at].writes)
    if any(view.buffer is source.buffer for view in later):
        return True
    low, high = target.extent
    for at in target_uses:
        if span[0] <= at <= span[-1] and at != position:
            for view in (*instructions[at].reads, *instructions[at].writes):
                if view.buffer is target.buffer and view.extent[0] < high and low < view.extent[1]:
                    return True
    return False


def _moved(instruction: Instruction, source: View, target: View) -> Instruction | None:
    """The instruction with `target` in the place of `source`, or None if that cannot be."""
    shifted = target.same_layout(source._replace(offset=target.offset))
    if not shifted and not isinstance(instruction, Map):
        return None

    def move(view: object) -> object:
        if not isinstance(view, View) or view.buffer is not source.buffer:
            return view
        if shifted:
            return view._replace(buffer=target.buffer, offset=view.offset + target.offset)
        return target if view.same_layout(source) else NotImplemented

    out, *args = map(move, (instruction.out, *instruction.args))
    if any(view is NotImplemented for view in (out, *args)):
        return None
    return replace(instruction, out=out, args=tuple(args))  # type: ignore[arg-type]
