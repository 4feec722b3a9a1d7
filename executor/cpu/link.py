"""Runs a tape as NumPy calls."""

import contextvars
from collections.abc import Callable, Sequence
from itertools import groupby
from time import perf_counter
from typing import Any

import numpy as np

from feedline.executor.cpu.calls import as_call
from feedline.executor.cpu.lowering import lower
from feedline.executor.tape.ir import Instruction, Tape
from feedline.executor.tape.memory import Arena
from feedline.executor.tape.replay import Replay, Task
from feedline.executor.timing import title
from feedline.reader.telemetry import timeline

_UFUNC_BUFFER = 1024  # elements; with the default NumPy copies rows of up to 8,192 needlessly

_SETTINGS = contextvars.Context()  # entering a copy is far cheaper than np.errstate
_SETTINGS.run(np.seterr, all="ignore")
_SETTINGS.run(np.setbufsize, _UFUNC_BUFFER)


class NumpyTape(Replay):
    backend = "NumPy"
    array: Any = np.ndarray

    def __init__(self, tape: Tape, arena: Arena) -> None:
        super().__init__(lower(tape.instructions), arena)

    def call_for(self, step: Instruction) -> tuple[Callable[..., object], Sequence[Any]]:
        return as_call(step)

    def number(self, value: np.generic) -> Any:
        return np.array(value)  # a ufunc would convert a scalar on each call

    def __call__(self, parameters: Sequence[Any], sizes: tuple[int, ...]) -> None:
        _SETTINGS.copy().run(super().__call__, parameters, sizes)

    def run_tasks(self, tasks: Sequence[Task], values: list[Any]) -> None:
        if not (watching := timeline.active):
            super().run_tasks(tasks, values)
            return
        for operator, stretch in groupby(tasks, lambda task: task.label):
            began = perf_counter()
            super().run_tasks(list(stretch), values)
            if operator:
                watching.add("op", title(operator), began, perf_counter())
