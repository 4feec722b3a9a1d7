"""Runs a tape as Python calls, whose arguments are made only as often as they can change."""

from collections.abc import Callable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from feedline.executor.tape.ir import Loop, Scalar
from feedline.executor.tape.memory import Arena, Layout
from feedline.executor.tape.numbers import rows_of
from feedline.executor.tape.sizes import Size, evaluator, key
from feedline.executor.tape.views import Buffer, View
from feedline.program.errors import blamed

_BYTE = np.dtype(np.uint8)


class Task(NamedTuple):
    function: Callable[..., object]
    arguments: Callable[[list[Any]], Sequence[Any]]  # picks them from a run's values
    label: Any


class _Operands:
    """Buffers, views, scalars and sizes that are made real together, each into its slot."""

    def __init__(self) -> None:
        self.slots: list[tuple[int, Any]] = []

    def finish(self) -> None:
        self.numbers = evaluator(tuple(_numbers(operand) for _, operand in self.slots))


class _Repeat(NamedTuple):
    loop: Loop
    operands: _Operands
    tasks: list[Task]


class _Bound(NamedTuple):
    """What stays the same between one thread's runs, while the sizes and the arena do."""

    sizes: tuple[int, ...]
    values: list[Any]
    numbers: tuple[Any, ...]  # of the views of parameters
    offsets: dict[Buffer, int]


class Replay:
    """A device's subclass says which call a step is, and how to make an array of its memory."""

    def __init__(self, steps: Sequence[Any], arena: Arena) -> None:
        self._arena, self._layout = arena, Layout(steps)
        self._values: list[Any] = []
        self._slots: dict[Any, int] = {}
        self._per_size, self._per_run = _Operands(), _Operands()
        self._parts: list[list[Task] | _Repeat] = []
        for are_loops, group in groupby(steps, lambda step: isinstance(step, Loop)):
            some = list(group)
            self._parts += map(self._repeat, some) if are_loops else [list(map(self._task, some))]
        self._per_size.finish()
        self._per_run.finish()

    def call_for(self, step: Any) -> tuple[Callable[..., object], Sequence[Any]]:
        """A function and its arguments. For a Buffer it gets some array that starts there."""
        raise NotImplementedError

    def array(self, shape: Any, dtype: Any, memory: Any, offset: int, strides: Any) -> Any:
        raise NotImplementedError

    def number(self, value: np.generic) -> Any:
        return value

    def run_tasks(self, tasks: Sequence[Task], values: list[Any]) -> None:
        label = None
        try:
            for function, arguments, label in tasks:  # noqa: B007
                function(*arguments(values))
        except (IndexError, ValueError) as error:  # only a value, such as an index, can be at fault
            raise blamed(label, error) from error.__cause__

    def _repeat(self, loop: Loop) -> _Repeat:
        operands = _Operands()
        tasks = [self._task(step, operands) for step in loop.body]
        operands.finish()
        return _Repeat(loop, operands, tasks)

    def _task(self, step: Any, per_row: _Operands | None = None) -> Task:
        function, args = self.call_for(step)
        slots = [self._slot(arg, per_row) for arg in args]
        pick = itemgetter(*slots) if len(slots) > 1 else itemgetter(slice(slots[0], slots[0] + 1))
        return Task(function, pick, step.label)

    def _slot(self, arg: Any, per_row: _Operands | None) -> int:
        slot = len(self._values)
        if not isinstance(arg, Buffer | View | Scalar | Size):
            self._values.append(self.number(arg) if isinstance(arg, np.generic) else arg)
            return slot
        sizes = (arg.offset, *arg.shape, *arg.strides) if isinstance(arg, View) else [_numbers(arg)]
        is_passed = getattr(getattr(arg, "buffer", arg), "position", None) is not None
        group = per_row if rows_of(*sizes) else self._per_run if is_passed else self._per_size
        assert group is not None
        known = self._slots.setdefault(
            (group, key(arg[:] if isinstance(arg, tuple) else arg)), slot
        )
        if known == slot:
            self._values.append(None)
            group.slots.append((slot, arg))
        return known

    def _make(
        self, operands: _Operands, numbers: Any, values: list[Any], parameters: Any, offsets: Any
    ) -> None:
        array, block = self.array, self._arena.block
        for (slot, operand), number in zip(operands.slots, numbers, strict=True):
            if (kind := type(operand)) is Size or kind is Scalar:
                values[slot] = number if kind is Size else self.number(scalar(operand, number))
                continue
            buffer, start = operand if kind is Buffer else operand.buffer, 0
            if buffer.position is not None:
                memory = parameters[buffer.position]
            elif (memory := buffer.array) is None:
                memory, start = block, offsets[buffer]
            if kind is Buffer:
                values[slot] = array((0,), _BYTE, memory, start, (1,)) if start else memory
            else:
                offset, shape, strides = number
                start = 0 if 0 in shape else start + offset  # an empty view may point anywhere
                values[slot] = array(shape, operand.dtype, memory, start, strides)

    def _bind(self, sizes: tuple[int, ...]) -> _Bound:
        self._arena.bindings.pop(self, None)
        offsets, values = self._layout.place(self._arena, sizes)[1], self._values.copy()
        self._make(self._per_size, self._per_size.numbers(sizes), values, None, offsets)
        bound = _Bound(sizes, values, self._per_run.numbers(sizes), offsets)
        self._arena.bindings[self] = bound
        return bound

    def __call__(self, parameters: Sequence[Any], sizes: tuple[int, ...]) -> None:
        bound = self._arena.bindings.get(self)
        if bound is None or bound.sizes is not sizes:
            del bound  # or it would keep the old block while a larger one is allocated
            bound = self._bind(sizes)
        values = bound.values.copy()
        self._make(self._per_run, bound.numbers, values, parameters, None)
        for part in self._parts:
            if isinstance(part, list):
                self.run_tasks(part, values)
                continue
            (loop, operands, tasks), current = part, list(sizes)
            for row in parameters[loop.rows.position].tolist()[:: -1 if loop.reverse else 1]:
                for number, value in zip(loop.rows.symbols, row, strict=True):
                    current[number] = value
                self._make(operands, operands.numbers(current), values, parameters, bound.offsets)
                self.run_tasks(tasks, values)


def _numbers(operand: Any) -> Any:
    if isinstance(operand, View):
        return operand.offset, operand.shape, operand.strides
    return (
        operand.size if isinstance(operand, Scalar) else 0 if type(operand) is Buffer else operand
    )


def scalar(operand: Scalar, value: int) -> np.generic:
    number = np.int64(value)
    converted: np.generic = (number.view(np.float64) if operand.is_float else number).astype(
        operand.dtype
    )
    return converted
