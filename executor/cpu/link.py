"""Turns a tape into NumPy calls with all their arguments bound, so a step only loops over them."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.executor.cpu.device import GIL_KEPT_UP_TO
from feedline.executor.cpu.lanes import Lanes, Task, lane_count, numpy_context
from feedline.executor.cpu.lowering import Dot, lower
from feedline.executor.cpu.schedule import Lane, Signal, Wait, schedule
from feedline.executor.cpu.splitting import cost
from feedline.executor.tape.ir import Buffer, Call, Instruction, Map, Reduce, Tape, View
from feedline.executor.tape.memory import plan_arena
from feedline.executor.timing import run_timed, title
from feedline.program.errors import EnforceNotMet, op_error
from feedline.reader.telemetry import timeline

_MIN_SHARED_STEP = 400.0  # microseconds; a shorter step cannot earn back waking a second thread
_PAGE = 4096


def link(tape: Tape) -> Callable[[], None]:
    instructions = lower(tape.instructions)
    memory = _Memory(instructions)
    count = lane_count() if sum(map(cost, instructions)) > _MIN_SHARED_STEP else 1
    plan = schedule(instructions, count, memory.address)
    return partial(numpy_context().run, _Replay(plan, memory).run)


class _Replay:
    def __init__(self, plan: list[Lane], memory: "_Memory") -> None:
        self._lanes = Lanes(len(plan))
        self._plain = [
            [self._task(lane, item, memory) for item in items] for lane, items in enumerate(plan)
        ]
        self._labels = [[getattr(item, "label", None) for item in items] for items in plan]

    def _task(self, lane: int, item: Instruction | Signal | Wait, memory: "_Memory") -> Task:
        if isinstance(item, Signal):
            return self._lanes.signal(lane, item.to)
        if isinstance(item, Wait):
            return self._lanes.wait(lane, item.on)
        return _bind(item, memory.array)

    def run(self) -> None:
        tasks = self._timed if timeline.active else self._plain
        if len(tasks) > 1:
            self._lanes.run(tasks)
        else:
            for task in tasks[0]:
                task()

    @cached_property
    def _timed(self) -> list[list[Task]]:
        """The same tasks, with each stretch that belongs to one op under a clock."""
        timed: list[list[Task]] = []
        for labels, tasks in zip(self._labels, self._plain, strict=True):
            timed.append([])
            for operator, pairs in groupby(zip(labels, tasks, strict=True), itemgetter(0)):
                stretch = [task for _, task in pairs]
                timed[-1] += [partial(run_timed, title(operator), stretch)] if operator else stretch
        return timed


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
    if step.name == "pick" and out.size <= GIL_KEPT_UP_TO:
        return partial(_blaming, partial(_pick, out, *args), step.label)
    if isinstance(step, Call):
        return partial(_blaming, step.function(np, out, *args), step.label)  # type: ignore[arg-type]
    if isinstance(step, Reduce):
        return partial(getattr(np, step.name).reduce, args[0], step.axes, None, out, True)
    if isinstance(step, Dot):
        return partial(np.vecdot, *args, out[..., 0])
    if isinstance(step, Map) and step.name == "copy":
        return partial(out.__setitem__, ..., args[0])
    if isinstance(step, Map) and step.name == "where":
        return partial(_select, out, *args)
    if step.name in ("maximum", "minimum"):  # these two refuse a positional `out`
        ufunc, (x, y) = getattr(np, step.name), args
        return lambda: ufunc(x, y, out=out)
    return partial(getattr(np, step.name), *args, out)


def _pick(out: NDArray[Any], values: NDArray[Any], indices: NDArray[Any]) -> None:
    """`take` gives up the GIL however little it has to do, and a producer may then keep it."""
    out[...] = values[indices]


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
