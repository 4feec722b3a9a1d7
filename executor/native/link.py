"""Runs a tape as native code: in one call, unless some instruction needs NumPy."""

import threading
from collections import Counter
from collections.abc import Sequence
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.executor.cpu.calls import run_instruction
from feedline.executor.native.launch import SCRATCH_BYTES, Launch
from feedline.executor.native.llvm.target import Target, host
from feedline.executor.native.lowering import lower_loops
from feedline.executor.native.runtime.gil import call_released
from feedline.executor.native.runtime.interpreter import Slot, entries
from feedline.executor.native.runtime.program import Program
from feedline.executor.native.runtime.threads import helpers
from feedline.executor.tape.ir import Tape, View
from feedline.executor.tape.memory import Arena, Layout
from feedline.executor.tape.sizes import evaluate
from feedline.executor.timing import title
from feedline.program.errors import blamed
from feedline.reader.telemetry import timeline

# A briefer run keeps the GIL: a thread that got it might not give it back for milliseconds.
_BRIEF_NS = 25_000
_PAGE = 4096


class _Scratch(threading.local):
    def __init__(self) -> None:
        block = np.empty(SCRATCH_BYTES + _PAGE, np.uint8)
        self.words = block[-block.ctypes.data % _PAGE :][:SCRATCH_BYTES].view(np.int64)


_scratch = _Scratch()


class _State:
    """The interpreter's slots, for one thread and one block of its arena."""

    def __init__(self, program: Program, block: Any) -> None:
        # Python frees a daemon thread's locals at exit, even in the middle of a run.
        self.block, self.scratch = block, _scratch.words
        self.slots, self._words = program.slots.copy(), np.zeros(program.most_words, np.int64)
        self.address = self.slots.ctypes.data
        self.slots[Slot.POOL], self.slots[Slot.WORDS] = helpers().address, self._words.ctypes.data
        self.slots[Slot.SCRATCH] = self.scratch.ctypes.data
        self.sizes: object = None
        self.offsets: Any = None
        self.took = _BRIEF_NS  # the last run's nanoseconds
        self.returned = partial(self.slots.item, Slot.RETURNED)


class NativeTape:
    """For a tape that has been through `lower_products`."""

    def __init__(self, tape: Tape, arena: Arena, target: Target | None = None) -> None:
        target = target or host()
        steps = lower_loops(tape.instructions)
        self._arena, self._layout = arena, Layout(steps)
        self._program = Program(steps, len(tape.symbols.rows), target)
        self._without_gil, self._with_gil = entries()
        self.backend = f"native {target.name}"

    def __call__(self, parameters: Sequence[Any], sizes: tuple[int, ...]) -> None:
        state = self._arena.bindings.get(self)
        if state is None or state.sizes is not sizes:
            state = self._bind(sizes)
        if timeline.active:
            self._run_timed(state, tuple(parameters))
        else:
            self._run(state, tuple(parameters))

    def _bind(self, sizes: tuple[int, ...]) -> _State:
        block, offsets = self._layout.place(self._arena, sizes)
        program, state = self._program, self._arena.bindings.get(self)
        if state is None or state.offsets is not offsets:
            state = self._arena.bindings[self] = _State(program, block)
            start, state.offsets = block.ctypes.data, offsets
            for buffer, slot in program.temporaries.items():
                state.slots[slot] = start + offsets[buffer]
        own = state.slots[program.symbols]  # linking the rest of a recording may have added more
        own[:], state.sizes = sizes[: len(own)], sizes
        return state

    def _run(self, state: _State, parameters: tuple[Any, ...], times: Any = None) -> None:
        if state.took < _BRIEF_NS:
            enter = self._with_gil
        else:
            state.slots[Slot.THREADS] = helpers().ready()
            enter = partial(call_released, self._without_gil, state.returned, state.took)
        position = enter(state.address, parameters, 0)
        while position >= 0:
            began = perf_counter()
            self._see_to(position, state, parameters)
            if times is not None:
                times[position] += (perf_counter() - began) * 1e9
            position = enter(state.address, parameters, position + self._program.length(position))
        state.took = ~position

    def _see_to(self, position: int, state: _State, parameters: tuple[Any, ...]) -> None:
        """Run an instruction that has no native form, or raise the error of a kernel."""
        step, sizes = self._program.instructions[position], state.slots[self._program.symbols]
        values = sizes.tolist()

        def array_of(view: View) -> NDArray[Any]:
            buffer, offset = view.buffer, evaluate(view.offset, values)
            shape, strides = ([evaluate(n, values) for n in each] for each in view[2:4])
            if 0 in shape:
                return np.empty(shape, view.dtype)
            if buffer.is_temporary:
                memory, offset = state.block, offset + state.offsets[buffer]
            else:
                memory = buffer.array if buffer.position is None else parameters[buffer.position]
            return np.ndarray(shape, view.dtype, memory, offset, strides)

        if not isinstance(step, Launch):
            run_instruction(step, array_of, values)
            return
        number, index, count = state.scratch[:3].tolist()
        if step.explain is not None:
            run_instruction(step.explain, array_of, values)
        error = IndexError(f"index {index} is out of bounds for an axis with size {count}")
        raise blamed(
            step.label[number] if type(step.label) is tuple else step.label, error
        ) from error

    def _run_timed(self, state: _State, parameters: tuple[Any, ...]) -> None:
        """Each op gets one span. A fused loop's time is shared by its ops' numbers of steps."""
        times, began = np.zeros(len(self._program.code), np.int64), perf_counter()
        try:
            state.slots[Slot.TIMES] = times.ctypes.data
            self._run(state, parameters, times)
        finally:
            state.slots[Slot.TIMES] = 0
        totals: Counter[tuple[Any, bool]] = Counter()
        for position, step in self._program.instructions.items():
            labels = step.label if type(step.label) is tuple else [step.label]
            for label, share in Counter(labels).items():
                totals[label, isinstance(step, Launch)] += (
                    int(times[position]) * share // len(labels)
                )
        for (operator, is_native), nanoseconds in totals.items():
            ended = began + nanoseconds * 1e-9
            if operator and timeline.active:
                timeline.active.add(
                    "op", title(operator) + " in NumPy" * (not is_native), began, ended
                )
            began = ended
