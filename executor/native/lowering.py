"""From a tape's instructions to launches. What has no native form stays as it is, for NumPy."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

from feedline.executor.fusion.folds import expand_folds
from feedline.executor.fusion.fuse import fuse
from feedline.executor.fusion.nest import Nest
from feedline.executor.fusion.rows import RowChain, chain_rows
from feedline.executor.native.kernels.lower import lower
from feedline.executor.native.llvm.target import Target
from feedline.executor.native.loops.chains import chain_launch
from feedline.executor.native.loops.checks import native_check
from feedline.executor.native.loops.launches import launches
from feedline.executor.native.loops.ufuncs import renders
from feedline.executor.native.sparse.products import skip_zeros
from feedline.executor.tape.ir import Buffer, Check, Instruction, Loop, flattened


def lower_products(
    instructions: Sequence[Instruction], target: Target, lasting: Set[Buffer] = frozenset()
) -> list[Instruction]:
    """The first half: products, convolutions and poolings. `lasting` buffers rarely change."""
    return lower(list(skip_zeros(instructions)), target, lasting)


def lower_loops(instructions: Sequence[Instruction]) -> list[Instruction]:
    """The second half: all that fuses."""
    fused = fuse(list(expand_folds(instructions)), renders)
    uses = _uses(list(flattened(fused)))

    def lowered(steps: Sequence[Instruction]) -> Iterator[Instruction]:
        for step in chain_rows(steps):
            if isinstance(step, Loop):
                yield replace(step, body=list(lowered(step.body)))
            elif isinstance(step, RowChain):
                own = _uses(step.nests).items()
                yield chain_launch(step, {b for b, n in own if b.is_temporary and uses[b] == n})
            elif isinstance(step, Nest):
                yield from launches(step)
            else:
                yield native_check(step) if isinstance(step, Check) else step

    return list(lowered(fused))


def _uses(steps: Sequence[Instruction]) -> Counter[Buffer]:
    return Counter(view.buffer for step in steps for view in (*step.reads, *step.writes))
