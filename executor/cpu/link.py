"""Runs a tape as NumPy calls. Their arguments are made only as often as they can change."""

import contextvars
from collections.abc import Callable, Sequence
from itertools import groupby
from operator import itemgetter
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from feedline.executor.cpu.calls import as_call, scalar
from feedline.executor.cpu.lowering import lower
from feedline.executor.tape.ir import Instruction, Loop, Scalar, Tape
from feedline.executor.tape.memory import Arena, Layout
from feedline.executor.tape.sizes import Size, evaluator, key, rows_of
from feedline.executor.tape.views import Buffer, View
from feedline.executor.timing import title
from feedline.program.errors import blamed
from feedline.reader.telemetry import timeline

_UFUNC_BUFFER = 1024  # elements; with the default NumPy copies rows of up to 8,192 needlessly


class _Task(NamedTuple):
    function: Callable[..., object]
    arguments: Callable[[list[Any]], tuple[Any, ...]]  # picks them from a run's values
    label: Any


class _Bound(NamedTuple):
    """What stays the same between one thread's runs, while the sizes and the arena do."""

    sizes: tuple[int, ...]
    values: list[Any]
    numbers: tuple[Any, ...]  # of the views of parameters
    offsets: dict[Buffer, int]
    context: contextvars.Context  # NumPy's settings, which is far cheaper than np.errstate


class _Operands:
    """Views, scalars and sizes that are made real together, each into its slot of the values."""

    def __init__(self) -> None:
        self.slots: list[tuple[int, Any]] = []

    def compile(self) -> None:
        self.numbers = evaluator(tuple(_numbers(operand) for _, operand in self.slots))

    def make(
        self, numbers: Any, values: list[Any], parameters: Any, block: Any, offsets: Any
    ) -> None:
        for (slot, operand), number in zip(self.slots, numbers, strict=True):
            if type(operand) is not View:
                values[slot] = scalar(operand, number) if type(operand) is Scalar else number
                continue
            (offset, shape, strides), buffer = number, operand.buffer
            if 0 in shape:
                values[slot] = np.empty(shape, operand.dtype)
                continue
            if buffer.position is not None:
                memory = parameters[buffer.position]
            elif (memory := buffer.array) is None:
                memory, offset = block, offset + offsets[buffer]
            values[slot] = np.ndarray(shape, operand.dtype, memory, offset, strides)


def _numbers(operand: Any) -> Any:
    if isinstance(operand, View):
        return operand.offset, operand.shape, operand.strides
    return operand.size if isinstance(operand, Scalar) else operand


class _Repeat(NamedTuple):
    loop: Loop
    operands: _Operands
    tasks: list[_Task]


class NumpyTape:
    backend = "NumPy"

    def __init__(self, tape: Tape, arena: Arena) -> None:
        instructions = lower(tape.instructions)
        self._arena, self._layout = arena, Layout(instructions)
        self._values: list[Any] = []
        self._slots: dict[Any, int] = {}
        self._per_size, self._per_run = _Operands(), _Operands()
        self._parts: list[list[_Task] | _Repeat] = []
        for loops, group in groupby(instructions, lambda step: isinstance(step, Loop)):
            steps = list(group)
            self._parts += map(self._repeat, steps) if loops else [list(map(self._task, steps))]
        self._per_size.compile()
        self._per_run.compile()

    def _repeat(self, loop: Any) -> _Repeat:
        operands = _Operands()
        tasks = [self._task(step, operands) for step in loop.body]
        operands.compile()
        return _Repeat(loop, operands, tasks)

    def _task(self, step: Instruction, per_row: _Operands | None = None) -> _Task:
        function, args = as_call(step)
        slots = [self._slot(arg, per_row) for arg in args]
        pick = itemgetter(*slots) if len(slots) > 1 else itemgetter(slice(slots[0], slots[0] + 1))
        return _Task(function, pick, step.label)

    def _slot(self, arg: Any, per_row: _Operands | None) -> int:
        slot = len(self._values)
        if not isinstance(arg, View | Scalar | Size):
            # NumPy would convert a scalar on each call.
            self._values.append(np.array(arg) if isinstance(arg, np.generic) else arg)
            return slot
        sizes = (arg.offset, *arg.shape, *arg.strides) if isinstance(arg, View) else [_numbers(arg)]
        is_passed = isinstance(arg, View) and arg.buffer.position is not None
        group = per_row if rows_of(*sizes) else self._per_run if is_passed else self._per_size
        assert group is not None
        name = arg.source if isinstance(arg, Size) else key(arg[:])
        known = self._slots.setdefault((group, name), slot)
        if known == slot:
            self._values.append(None)
            group.slots.append((slot, arg))
        return known

    def __call__(self, parameters: Sequence[Any], sizes: tuple[int, ...]) -> None:
        bound = self._arena.bindings.get(self)
        if bound is None or bound.sizes is not sizes:
            bound = self._bind(sizes)
        bound.context.run(self._run, bound, parameters)

    def _bind(self, sizes: tuple[int, ...]) -> _Bound:
        block, offsets = self._layout.place(self._arena, sizes)
        values = self._values.copy()
        self._per_size.make(self._per_size.numbers(sizes), values, None, block, offsets)
        context = contextvars.Context()
        context.run(np.seterr, all="ignore")
        context.run(np.setbufsize, _UFUNC_BUFFER)
        bound = _Bound(sizes, values, self._per_run.numbers(sizes), offsets, context)
        self._arena.bindings[self] = bound
        return bound

    def _run(self, bound: _Bound, parameters: Sequence[Any]) -> None:
        values, run = bound.values.copy(), _run_timed if timeline.active else _run_tasks
        self._per_run.make(bound.numbers, values, parameters, None, None)
        for part in self._parts:
            if isinstance(part, list):
                run(part, values)
                continue
            (loop, operands, tasks), sizes, block = part, list(bound.sizes), self._arena.block
            for row in parameters[loop.rows.position].tolist()[:: -1 if loop.reverse else 1]:
                for number, value in zip(loop.rows.symbols, row, strict=True):
                    sizes[number] = value
                operands.make(operands.numbers(sizes), values, parameters, block, bound.offsets)
                run(tasks, values)


def _run_tasks(tasks: Sequence[_Task], values: list[Any]) -> None:
    label = None
    try:
        for function, arguments, label in tasks:  # noqa: B007
            function(*arguments(values))
    except (IndexError, ValueError) as error:  # only a value, such as an index, can be at fault
        raise blamed(label, error) from error.__cause__


def _run_timed(tasks: Sequence[_Task], values: list[Any]) -> None:
    for operator, stretch in groupby(tasks, lambda task: task.label):
        began = perf_counter()
        _run_tasks(list(stretch), values)
        if operator and timeline.active:
            timeline.active.add("op", title(operator), began, perf_counter())
