"""Turns instructions into launches and CuPy calls. Nests that are independent share a launch."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from feedline.executor.cuda.generate.codegen import Launch, Pass
from feedline.executor.cuda.generate.expressions import renders
from feedline.executor.cuda.generate.lower import Upload, library_call, lower
from feedline.executor.fusion.fuse import fuse
from feedline.executor.fusion.members import may_overlap
from feedline.executor.fusion.nest import Nest
from feedline.executor.tape.ir import Instruction, Loop, NotTraceable, Reduce
from feedline.executor.tape.sizes import at_most, example, peak
from feedline.executor.tape.views import Buffer, View

_MAX_SERIAL = 64  # values that one thread reduces, in the example
_MAX_GROWTH = 16  # a reduction that gets this much longer than the example is recorded again
_MAX_ARGUMENTS = 500  # a kernel's must fit in 4 KB


def schedule(instructions: Sequence[Instruction], upload: Upload) -> list[Instruction]:
    return list(_steps(fuse(list(lower(instructions, upload)), renders)))


def _steps(instructions: Sequence[Instruction]) -> Iterator[Instruction]:
    for are_nests, group in groupby(instructions, lambda step: isinstance(step, Nest)):
        steps: list[Any] = list(group)
        if are_nests:
            for stage in _stages([each for nest in steps for each in _passes(nest)]):
                yield from _launches(stage)
            continue
        for step in steps:
            if isinstance(step, Loop):
                yield replace(step, body=list(_steps(step.body)))
            else:
                yield library_call(step)


def _passes(nest: Nest) -> Iterator[Pass]:
    """A long reduction leaves partial results, which further passes reduce.

    Passes need no atomics, so the sum is the same on every run, and no barriers, so they share
    launches with anything.
    """
    reductions = [step for step in nest.body if step.kind == "reduce"]
    axes = nest.merged_axes if reductions else []
    length = math.prod(nest.shape[axis] for axis in axes)
    planned = example(peak(length))
    at_most(peak(length), _MAX_GROWTH * max(planned, _MAX_SERIAL))  # leaves a guard
    if planned <= _MAX_SERIAL:
        yield Pass(nest, axes)
        return
    ways = math.ceil(planned ** (1 - 1 / max(math.ceil(math.log(planned, _MAX_SERIAL)), 2)))
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(nest.shape))
    # Neighbouring threads should read neighbouring values, and they write the partials in order.
    others = list(range(1, len(kept) + 1))
    order = [*others, 0] if len(kept) - 1 in axes else [0, *others]
    partials = {s.arg: View.new((ways, *kept), s.dtype, order) for s in reductions}
    yield Pass(nest, axes, ways, partials)
    for step in reductions:
        total = nest.args[step.arg]
        total = total._replace(shape=(1, *kept), strides=(0, *total.strides))
        for rest in fuse(
            [Reduce(step.name, total, (partials[step.arg],), label=nest.label)], renders
        ):
            assert isinstance(rest, Nest)
            yield from _passes(rest)


def _stages(passes: Sequence[Pass]) -> list[list[Pass]]:
    """Each pass runs as early as it can, which brings the updates of all parameters together."""
    stages: dict[int, list[Pass]] = defaultdict(list)
    earlier: dict[Buffer, list[tuple[View, bool, int]]] = defaultdict(list)
    for each in passes:
        accesses = [*((v, False) for v in each.reads), *((v, True) for v in each.writes)]
        blockers = (
            stage
            for ours, writes in accesses
            for theirs, wrote, stage in earlier[ours.buffer]
            if (writes or wrote) and may_overlap(ours, theirs)
        )
        stage = max(blockers, default=-1) + 1
        stages[stage].append(each)
        for view, writes in accesses:
            earlier[view.buffer].append((view, writes, stage))
    return list(stages.values())


def _launches(passes: Sequence[Pass]) -> Iterator[Launch]:
    """One for all the passes, or as many as it takes to pass their arguments."""
    launch = Launch.of(passes)
    if len(launch.arguments) < _MAX_ARGUMENTS:
        yield launch
    elif len(passes) == 1:
        raise NotTraceable("one expression reads more arrays than a kernel can be given")
    else:
        yield from _launches(passes[: len(passes) // 2])
        yield from _launches(passes[len(passes) // 2 :])
