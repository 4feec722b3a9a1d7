"""Rewrites that make a tape shorter on any device."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from feedline.executor.tape.ir import Instruction, Loop, Map, rewritten
from feedline.executor.tape.views import Buffer, View


def drop_unused(
    instructions: Sequence[Instruction], live: set[Buffer] | None = None
) -> list[Instruction]:
    """Keep the checks, and whatever leads to memory that outlives the run or is `live`."""
    live = set() if live is None else live
    kept: list[Instruction] = []
    for instruction in reversed(instructions):
        if isinstance(instruction, Loop):
            before = -1
            while before < len(live):  # an iteration also feeds the next
                before, body = len(live), drop_unused(instruction.body, live)
            kept += [replace(instruction, body=body)] if body else []
            continue
        writes = instruction.writes
        if not writes or any(not v.buffer.is_temporary or v.buffer in live for v in writes):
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


def forward_copies(
    instructions: list[Instruction], shared: Collection[Buffer] = ()
) -> list[Instruction]:
    """Compute a temporary straight into the place that it would be copied to.

    `shared` buffers are used outside of these instructions too.
    """
    uses, dropped = users(instructions), set()
    for position, copy in enumerate(instructions):
        if isinstance(copy, Loop):
            outside = {buffer for buffer, at in uses.items() if len(at) > 1}
            instructions[position] = replace(copy, body=forward_copies(list(copy.body), outside))
        if not (isinstance(copy, Map) and copy.name == "copy" and copy.reads):
            continue
        (source,), target = copy.reads, copy.out
        if not source.buffer.is_temporary or source.buffer in shared:
            continue
        if source.dtype != target.dtype or not source.is_whole:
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
    if source.buffer is target.buffer or any(view.buffer is source.buffer for view in later):
        return True
    return any(
        view.may_overlap(target)
        for at in target_uses
        if span[0] <= at <= span[-1] and at != position
        for view in (*instructions[at].reads, *instructions[at].writes)
    )


def _moved(instruction: Instruction, source: View, target: View) -> Instruction | None:
    """The instruction with `target` in the place of `source`, or None if that cannot be."""
    shifted = target.same_layout(source._replace(offset=target.offset))
    if not shifted:
        ours = (v for v in (*instruction.reads, *instruction.writes) if v.buffer is source.buffer)
        if not isinstance(instruction, Map) or not all(map(source.same_layout, ours)):
            return None

    def move(view: object) -> object:
        if not isinstance(view, View) or view.buffer is not source.buffer:
            return view
        if shifted:
            return view._replace(buffer=target.buffer, offset=view.offset + target.offset)
        return target

    return rewritten(instruction, move)
