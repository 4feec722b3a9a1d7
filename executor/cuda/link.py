"""Turns a tape into a list of launches that allocate nothing and never wait."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from feedline.executor.cuda.fusion.codegen import THREADS, Kernel, Loop
from feedline.executor.cuda.fusion.lower import lower
from feedline.executor.cuda.fusion.schedule import Group, schedule
from feedline.executor.devices import Array
from feedline.executor.tape.ir import Buffer, Call, NotTraceable, Tape, View
from feedline.executor.tape.memory import plan_arena

_MAX_ARRAYS = 500  # a kernel's parameters must fit in 4 KB
# A fused multiply-add rounds once, so a replayed step would differ from an eager one.
COMPILER_OPTIONS = ("--fmad=false",)


def link(xp: Any, tape: Tape) -> Callable[[], None]:
    """The device must be active, both now and when the result is called."""
    steps = list(_steps(schedule(list(lower(tape.instructions)))))
    nbytes, offsets = plan_arena(steps)
    arena = xp.empty(max(nbytes, 1), "uint8")
    names = {step: f"step{at}" for at, step in enumerate(steps) if isinstance(step, Kernel)}
    code = "\n".join(kernel.source(name, offsets) for kernel, name in names.items())
    module: Any = xp.RawModule(code=code, options=COMPILER_OPTIONS) if names else None

    def real(view: Any) -> Array:
        if not isinstance(view, View):
            return view
        memory = view.buffer.array
        start = arena.data + offsets[view.buffer] if memory is None else memory.data
        return xp.ndarray(view.shape, view.dtype, start + view.offset, view.strides)

    def bind(step: Kernel | Call) -> Callable[[], object]:
        if isinstance(step, Call):
            return step.function(xp, real(step.out), *map(real, step.args))  # type: ignore[return-value]
        arrays = (arena, *(buffer.array for buffer in step.arrays))
        return partial(module.get_function(names[step]), (step.blocks,), (THREADS,), arrays)

    launches = list(map(bind, steps))

    def replay() -> None:
        for launch in launches:
            launch()

    return replay


def _steps(stages: Sequence[Sequence[Group]]) -> Iterator[Kernel | Call]:
    users = Counter(buffer for stage in stages for group in stage for buffer in _buffers(group))
    shared = {buffer for buffer, count in users.items() if count > 1 or buffer.array is not None}
    for stage in stages:
        loops = []
        for group in stage:
            if isinstance(first := group.instructions[0], Call):
                yield first
            else:
                loops.append(Loop(group, shared))
        yield from _kernels(loops)


def _buffers(group: Group) -> set[Buffer]:
    return {view.buffer for each in group.instructions for view in (*each.reads, *each.writes)}


def _kernels(loops: Sequence[Loop]) -> Iterator[Kernel]:
    """One kernel for all the loops, or as many as it takes to pass their arrays."""
    if not loops:
        return
    kernel = Kernel(loops)
    if len(kernel.arrays) <= _MAX_ARRAYS:
        yield kernel
    elif len(loops) == 1:
        raise NotTraceable("one expression reads more arrays than a kernel can be given")
    else:
        yield from _kernels(loops[: len(loops) // 2])
        yield from _kernels(loops[len(loops) // 2 :])
