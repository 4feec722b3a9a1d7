"""Replaces a tape's fusible instructions with Nests."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from feedline.executor.fusion.groups import Group, form_groups
from feedline.executor.fusion.nest import DType, build_nest, loop_types
from feedline.executor.tape.ir import Gather, Instruction, Loop, Map, Reduce, Scatter, Uniform
from feedline.executor.tape.sizes import same

# Whether a device can apply a ufunc, "where" or "copy" to operands of these types, which it
# computes in. For "copy" they are the source's and the result's.
Renders = Callable[[str, Sequence[DType]], bool]


def fuse(instructions: Sequence[Instruction], renders: Renders) -> list[Instruction]:
    """Loops' bodies too. What does not fuse stays as it is, and in its order."""

    def grouped(some: Sequence[Instruction]) -> list[Group]:
        kept = [each for each in some if each.out is None or not same(each.out.size, 0)]
        return form_groups(kept, lambda instruction: _fuses(instruction, renders))

    top = grouped(instructions)
    bodies = {g: grouped(g.instruction.body) for g in top if isinstance(g.instruction, Loop)}
    users = Counter(
        buffer
        for outer in top
        for group in bodies.get(outer, [outer])
        for buffer in {access.view.buffer for access in group.accesses}
    )

    def built(groups: Sequence[Group]) -> Iterator[Instruction]:
        for group in groups:
            if isinstance(loop := group.instruction, Loop):
                yield replace(loop, body=list(built(bodies[group])))
            elif not group.members:
                yield group.instruction
            else:
                members = list(group.members.values())
                nest = build_nest(
                    members, group.shape, lambda b: users[b] > 1 or not b.is_temporary
                )
                if nest.body:
                    yield nest

    return list(built(top))


def _fuses(instruction: Instruction, renders: Renders) -> bool:
    if not isinstance(instruction, Map | Reduce | Gather | Scatter | Uniform):
        return False
    name, out = instruction.name, instruction.out.dtype
    dtypes = [arg.dtype for arg in instruction.args]
    if not all(renders("copy", [dtype, out]) for dtype in [*dtypes, out]):
        return False
    if isinstance(instruction, Map):
        return name == "copy" or renders(name, loop_types(name, dtypes)[:-1])
    if any(same(size, 0) for view in instruction.reads[:1] for size in view.shape):
        return False
    return not isinstance(instruction, Reduce | Scatter) or renders(name, [out, out])
