"""Turns a tape into a list of launches that allocate nothing and never wait."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from feedline.executor.cpu.calls import scalar
from feedline.executor.cuda.fusion.codegen import THREADS, Kernel, Loop
from feedline.executor.cuda.fusion.lower import lower
from feedline.executor.cuda.fusion.schedule import Group, schedule
from feedline.executor.devices import Array
from feedline.executor.tape.ir import (
    Buffer,
    Call,
    Gather,
    Instruction,
    Linked,
    NotTraceable,
    Scalar,
    Scatter,
    Tape,
    Uniform,
    View,
    rewritten,
)
from feedline.executor.tape.ir import Loop as TapeLoop
from feedline.executor.tape.memory import Arena, Layout
from feedline.executor.tape.sizes import Size

_MAX_ARRAYS = 500  # a kernel's parameters must fit in 4 KB
# A fused multiply-add rounds once, so a replayed step would differ from an eager one.
COMPILER_OPTIONS = ("--fmad=false",)


def link(xp: Any, tape: Tape, arena: Arena, uniform: Callable[[Array], None]) -> Linked:
    """The device must be active, both now and when the result is called."""
    steps = list(_steps(schedule(list(lower([_fixed(i, uniform) for i in tape.instructions])))))
    nbytes, offsets = Layout(steps).fit(())
    names = {step: f"step{at}" for at, step in enumerate(steps) if isinstance(step, Kernel)}
    code = "\n".join(kernel.source(name, offsets) for kernel, name in names.items())
    module: Any = xp.RawModule(code=code, options=COMPILER_OPTIONS) if names else None
    functions = {step: module.get_function(name) for step, name in names.items()}

    def replay(parameters: Sequence[Array], sizes: tuple[int, ...]) -> None:
        block = arena.reserve(nbytes)

        def memory(buffer: Buffer) -> Array:
            return buffer.array if buffer.position is None else parameters[buffer.position]

        def real(view: Any) -> Array:
            if not isinstance(view, View):
                return view
            buffer = view.buffer
            start = block.data + offsets[buffer] if buffer.is_temporary else memory(buffer).data
            return xp.ndarray(view.shape, view.dtype, start + view.offset, view.strides)

        for step in steps:
            if isinstance(step, Call):
                step.function(xp, real(step.out), *map(real, step.args))
            else:
                functions[step]((step.blocks,), (THREADS,), (block, *map(memory, step.arrays)))

    return replay


def _fixed(step: Instruction, uniform: Callable[[Array], None]) -> Instruction:
    """With every size a guarded constant, and a CuPy call for what has no generated form."""

    def constant(arg: Any) -> Any:
        if isinstance(arg, View):
            arg.buffer.nbytes = int(arg.buffer.nbytes)
            shape, strides = tuple(map(int, arg.shape)), tuple(map(int, arg.strides))
            return View(arg.buffer, int(arg.offset), shape, strides, arg.dtype)
        if isinstance(arg, Scalar):
            return scalar(arg, int(arg.size))[()]
        return int(arg) if isinstance(arg, Size) else arg

    def indexed(xp: Any, out: Array, first: Array, index: Array) -> None:
        assert isinstance(step, Gather | Scatter)
        table = first if isinstance(step, Gather) else out
        grid = [
            xp.arange(n).reshape(-1, *[1] * (index.ndim - 1 - a)) for a, n in enumerate(index.shape)
        ]
        where = (*grid[: step.axis], index, *grid[step.axis + 1 :])
        if isinstance(step, Gather):
            out[...] = table[where]
        elif step.name == "copy":
            table[where] = first
        else:
            getattr(xp, step.name).at(table, where, first)

    if isinstance(step, TapeLoop):
        raise NotTraceable("a kernel loops")
    step = rewritten(step, constant)
    if isinstance(step, Gather | Scatter):
        return Call(step.name, step.out, step.args, indexed)
    if isinstance(step, Uniform):
        return Call(step.name, step.out, (), lambda xp, out: uniform(out))
    return step


def _steps(stages: Sequence[Sequence[Group]]) -> Iterator[Kernel | Call]:
    users = Counter(buffer for stage in stages for group in stage for buffer in _buffers(group))
    shared = {buffer for buffer, count in users.items() if count > 1 or not buffer.is_temporary}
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
