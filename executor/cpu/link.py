"""Turns a tape into NumPy calls with all their arguments bound, so a step only loops over them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.executor.cpu.lanes import Lanes, Task, lane_count, numpy_context
from feedline.executor.cpu.lowering import Dot, lower
from feedline.executor.cpu.schedule import Signal, Wait, schedule
from feedline.executor.cpu.splitting import cost
from feedline.executor.tape.ir import Buffer, Call, Instruction, Map, Reduce, Tape, View
from feedline.executor.tape.memory import plan_arena
from feedline.program.errors import EnforceNotMet, op_error

_MIN_SHARED_STEP = 400.0  # microseconds; a shorter step cannot earn back waking a second thread
_PAGE = 4096


def link(tape: Tape) -> Callable[[], None]:
    instructions = lower(tape.instructions)
    memory = _Memory(instructions)
    count = lane_count() if sum(map(cost, instructions)) > _MIN_SHARED_STEP else 1
    plan = schedule(instructions, count, memory.address)
    lanes = Lanes(len(plan))
    for lane, items in enumerate(plan):
        for item in items:
            if isinstance(item, Signal):
                task = lanes.signal(lane, item.to)
            elif isinstance(item, Wait):
                task = lanes.wait(lane, item.on)
            else:
                task = _bind(item, memory.array)
            lanes.tasks[lane].append(task)
    run = lanes.run if len(plan) > 1 else partial(_run_in_turn, lanes.tasks[0])
    return partial(numpy_context().run, run)


def _run_in_turn(tasks: list[Task]) -> None:
    for task in tasks:
        task()


class _Memory:
    def __init__(self, instructions: Sequence[Instruction]) -> None:
        nbytes, self._offsets = plan_arena(instructions)
        block = np.empty(nbytes + _PAGE, np.uint8)
        self._arena = block[-block.ctypes.data % _PAGE :]
        self._start = self._arena.ctypes.data

    def address(self, buffer: Buffer) -> int:
        if buffer.array is None:
            return int(self._start + self._offsets[buffer])
        return int(buffer.array.__array_interface__["data"][0])

    def array(self, view: Any) -> Any:
        if not isinstance(view, View):
            return None if view is None else np.array(view)  # a scalar is converted on each call
        buffer = view.buffer
        if not view.size:
            return np.empty(view.shape, view.dtype)
        memory, start = (
            (self._arena, self._offsets[buffer]) if buffer.array is None else (buffer.array, 0)
        )
        return np.ndarray(view.shape, view.dtype, memory, start + view.offset, view.strides)


def _bind(step: Instruction, array: Callable[[Any], Any]) -> Task:
    out, args = array(step.out), list(map(array, step.args))
    if isinstance(step, Call):
        return partial(_blaming, step.bind(np, out, *args), step.label)
    if isinstance(step, Reduce):
        return partial(getattr(np, step.name).reduce, args[0], step.axes, None, out, True)
    if isinstance(step, Dot):
        return partial(np.vecdot, *args, out[..., 0])
    if isinstance(step, Map) and step.name == "copy":
        return partial(out.__setitem__, ..., args[0])
    if isinstance(step, Map) and step.name == "where":
        return partial(_select, out, *args)
    if step.name in ("maximum", "minimum"):  # these two refuse a positional `out`
        return partial(getattr(np, step.name), *args, out=out)
    return partial(getattr(np, step.name), *args, out)


def _select(
    out: NDArray[Any], condition: NDArray[Any], yes: NDArray[Any], no: NDArray[Any]
) -> None:
    out[...] = np.where(condition, yes, no)


def _blaming(task: Task, operator: Any) -> None:
    """Only these calls can fail on a value, such as an index."""
    try:
        task()
    except EnforceNotMet:
        raise
    except (IndexError, ValueError) as error:
        raise op_error(operator.type, operator.origin, error) from error
