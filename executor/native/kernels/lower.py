"""Replaces a tape's products, convolutions and poolings by kernels."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace

from feedline.executor.native.kernels.convolution import convolution, pooling, takes_epilogue
from feedline.executor.native.kernels.epilogue import Epilogue, Finished, absorb
from feedline.executor.native.kernels.hoisting import (
    hoist,
    is_same_in_every_row,
    sizes_of,
    written_by,
)
from feedline.executor.native.kernels.matmul import has_adjacent_columns, matmul
from feedline.executor.native.llvm.target import Target
from feedline.executor.tape.ir import Buffer, Instruction, Loop, Matmul, View, flattened
from feedline.executor.tape.windows import DTYPES, Conv, Pool


def lower(
    instructions: Sequence[Instruction], target: Target, lasting: Set[Buffer] = frozenset()
) -> list[Instruction]:
    """The result has Launches, and Maps and Reduces to fuse. Loops' bodies are lowered too.

    What is in `lasting` buffers stays the same for many runs, so it is worth packing.
    """
    users = Counter(
        buffer
        for instruction in flattened(instructions)
        for buffer in {view.buffer for view in (*instruction.reads, *instruction.writes)}
    )
    return list(_lowered(instructions, target, users, lasting))


def _lowered(
    instructions: Sequence[Instruction],
    target: Target,
    users: Mapping[Buffer, int],
    lasting: Set[Buffer],
) -> Iterator[Instruction]:
    pending: list[Instruction | None] = list(instructions)
    for position, step in enumerate(pending):
        if isinstance(step, Matmul) and _is_ours(step) and has_adjacent_columns(step.out):
            absorb(pending, position, users, step.out.shape[-1])
        elif isinstance(step, Conv) and takes_epilogue(target, step):
            absorb(pending, position, users, step.out.shape[1])
    for step in filter(None, pending):
        if isinstance(step, Loop):
            inputs = {view.buffer for view in step.reads} - written_by(step.body).keys()
            body = list(_lowered(step.body, target, users, inputs))
            before, body = hoist(body, inputs, is_same_in_every_row, users)
            yield from (*before, replace(step, body=body))
        elif isinstance(step, Finished):
            yield from _kernels(step.work, target, step.epilogue, lasting)
        elif _is_ours(step):
            yield from _kernels(step, target, (), lasting)
        else:
            yield step


def _is_ours(step: Instruction) -> bool:
    return isinstance(step, Conv | Pool) or (isinstance(step, Matmul) and step.out.dtype in DTYPES)


def _kernels(
    step: Instruction, target: Target, epilogue: Epilogue, lasting: Set[Buffer]
) -> list[Instruction]:
    def lasts(view: View) -> bool:
        return view.buffer in lasting and all(map(is_same_in_every_row, sizes_of(view)))

    if isinstance(step, Conv):
        parts = convolution(target, step, epilogue, lasts)
    elif isinstance(step, Pool):
        parts = pooling(step)
    else:
        assert isinstance(step, Matmul)
        parts = matmul(target, step.out, *step.args, epilogue, lasts)
    return [replace(part, label=step.label) for part in parts]
