"""Replaces a tape's fusible instructions with Nests."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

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
    if not isinstance(instruction, Map) and any(same(v.size, 0) for v in instruction.reads):
        return False
    dtypes = tuple(arg.dtype for arg in instruction.args)
    kind: type = type(instruction)
    return _is_rendered(renders, kind, instruction.name, dtypes, instruction.out.dtype)


@cache
def _is_rendered(
    renders: Renders, kind: type, name: str, dtypes: tuple[DType, ...], out: DType
) -> bool:
    if not all(renders("copy", [dtype, out]) for dtype in [*dtypes, out]):
        return False
    if issubclass(kind, Map):
        return name == "copy" or renders(name, loop_types(name, dtypes)[:-1])
    return not issubclass(kind, Reduce | Scatter) or renders(name, [out, out])
