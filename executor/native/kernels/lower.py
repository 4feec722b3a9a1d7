"""Replaces a tape's products, convolutions and poolings by kernels."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace

from feedline.executor.native.kernels import convolution, matmul
from feedline.executor.native.kernels.epilogue import Epilogue, Finished, absorb
from feedline.executor.native.kernels.hints import Hints, rectified_buffers
from feedline.executor.native.kernels.hoisting import (
    hoist,
    is_same_in_every_row,
    written_by,
)
from feedline.executor.native.llvm.target import Target
from feedline.executor.tape.ir import Buffer, Instruction, Loop, Matmul, flattened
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
    return list(
        _lowered(instructions, target, users, Hints(lasting, rectified_buffers(instructions)))
    )


def _lowered(
    instructions: Sequence[Instruction],
    target: Target,
    users: Mapping[Buffer, int],
    hints: Hints,
) -> Iterator[Instruction]:
    pending: list[Instruction | None] = list(instructions)
    for position, step in enumerate(pending):
        if isinstance(step, Matmul) and _is_ours(step):
            if matmul.takes_epilogue(target, step, hints):
                absorb(pending, position, users, step.out.shape[-1])
        elif isinstance(step, Conv) and convolution.takes_epilogue(target, step, hints):
            absorb(pending, position, users, step.out.shape[1])
    for step in filter(None, pending):
        if isinstance(step, Loop):
            inputs = {view.buffer for view in step.reads} - written_by(step.body).keys()
            body = list(_lowered(step.body, target, users, hints._replace(lasting=inputs)))
            before, body = hoist(body, inputs, is_same_in_every_row, users)
            yield from (*before, replace(step, body=body))
        elif isinstance(step, Finished):
            yield from _kernels(step.work, target, step.epilogue, hints)
        elif _is_ours(step):
            yield from _kernels(step, target, (), hints)
        else:
            yield step


def _is_ours(step: Instruction) -> bool:
    return isinstance(step, Conv | Pool) or (isinstance(step, Matmul) and step.out.dtype in DTYPES)


def _kernels(
    step: Instruction, target: Target, epilogue: Epilogue, hints: Hints
) -> list[Instruction]:
    if isinstance(step, Conv):
        parts = convolution.convolution(target, step, epilogue, hints)
    elif isinstance(step, Pool):
        parts = convolution.pooling(step)
    else:
        assert isinstance(step, Matmul)
        parts = matmul.matmul(target, step, epilogue, hints)
    return [replace(part, label=step.label) for part in parts]
