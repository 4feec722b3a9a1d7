"""Decides which instructions share a loop.

It goes from the last instruction to the first, and each joins the loop that first needs it. So a
value is computed next to its use, and all that does not fuse keeps its order.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from feedline.executor.fusion.members import Access, Member, may_overlap, refined
from feedline.executor.tape.ir import Instruction, flattened
from feedline.executor.tape.views import Buffer, Shape

_MAX_MEMBERS = 96  # beyond these a loop takes long to compile, and runs out of registers
_MAX_ARRAYS = 24


class Group:
    """The members of one loop in their order, or else one instruction that does not fuse."""

    def __init__(self, instruction: Instruction, position: int, fuses: bool) -> None:
        self.instruction, self.position = instruction, position
        self.members = {position: Member(instruction)} if fuses else {}
        self.earlier: set[Group] = set()  # what has to run before, and after
        self.later: set[Group] = set()
        self.merged_into: Group | None = None
        self.shape: Shape = ()
        self.pattern = None
        if fuses:
            member = self.members[position]
            self.shape, self.pattern = member.shape, member.pattern
            self.accesses = list(member.accesses)
        else:
            self.accesses = [Access(view, False) for view in instruction.reads]
            self.accesses += [Access(view, True) for view in instruction.writes]

    @property
    def current(self) -> "Group":
        group = self
        while group.merged_into is not None:
            group = group.merged_into
        return group

    def absorb(self, other: "Group", shape: Shape, position: int) -> None:
        self.members = dict(sorted((self.members | other.members).items()))
        self.accesses += other.accesses
        self.shape, self.position = shape, position
        self.pattern = other.pattern if self.pattern is None else self.pattern
        for group in other.earlier:
            group.later = group.later - {other} | {self}
        for group in other.later:
            group.earlier.discard(other)
            group.earlier.add(self)
        self.earlier = (self.earlier | other.earlier) - {self, other}
        self.later = (self.later | other.later) - {self, other}
        other.merged_into = self


def form_groups(
    instructions: Sequence[Instruction], fuses: Callable[[Instruction], bool]
) -> list[Group]:
    groups: list[Group] = []
    reads: dict[Buffer, list[tuple[Access, Group]]] = defaultdict(list)
    writes: dict[Buffer, list[tuple[Access, Group]]] = defaultdict(list)
    next_check = len(instructions)
    for position, instruction in reversed(list(enumerate(instructions))):
        group = Group(instruction, position, fuses(instruction))
        partners: set[Group] = set()
        for ours in group.accesses:
            buffer = ours.view.buffer
            for theirs, other in writes[buffer] + reads[buffer] if ours.writes else writes[buffer]:
                exact = group.members and other.members
                if not exact or may_overlap(ours.view, theirs.view):
                    group.later.add(other.current)
            if group.pattern or ours.view.is_whole:
                partners.update(_next_reader(ours, reads[buffer]))
        for other in group.later:
            other.earlier.add(group)
        for access in group.accesses:
            (writes if access.writes else reads)[access.view.buffer].append((access, group))
        groups.append(group)
        if group.members:
            for other in sorted(group.later | partners, key=lambda each: each.position):
                if other.members and (group.pattern or other.pattern or other in group.later):
                    _merge(group, other, next_check)
        elif any(not each.writes for each in flattened([instruction])):
            next_check = position
    return sorted((g for g in groups if g.merged_into is None), key=lambda each: each.position)


def _next_reader(access: Access, later: Sequence[tuple[Access, Group]]) -> Iterator[Group]:
    """Two sums or scatters can share the loads of an array, though neither needs the other."""
    if later and access.walk is not None and later[-1][0].walk == access.walk:
        yield later[-1][1].current


def _merge(group: Group, other: Group, next_check: int) -> None:
    """Run the two where `other` runs, or else where `group` does, if nothing between forbids it."""
    if other.position < group.position:
        return
    if all(each.position >= other.position for each in group.later):
        position = other.position
    elif all(each.position <= group.position for each in other.earlier):
        position = group.position
        if other.position > next_check:
            return  # a step that a check stops must not have changed more than it would have
    else:
        return
    if None not in (group.pattern, other.pattern) and group.pattern != other.pattern:
        return
    shape = refined(group.shape, other.shape)
    if shape is not None and _is_small(group, other) and _meet_pointwise(group, other):
        group.absorb(other, shape, position)


def _is_small(first: Group, second: Group) -> bool:
    accesses = first.accesses + second.accesses
    inputs = {a.walk for a in accesses} - {a.walk for a in accesses if a.writes}
    return len(first.members) + len(second.members) <= _MAX_MEMBERS and len(inputs) <= _MAX_ARRAYS


def _meet_pointwise(first: Group, second: Group) -> bool:
    """Whether no iteration of one loop touches what another iteration of the other writes."""
    return not any(
        ours.view.buffer is theirs.view.buffer
        and (ours.writes or theirs.writes)
        and (ours.walk is None or ours.walk != theirs.walk)
        and may_overlap(ours.view, theirs.view)
        for ours in first.accesses
        for theirs in second.accesses
    )
