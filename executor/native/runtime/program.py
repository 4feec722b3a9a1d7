"""Assembles launches, loops and what is left to NumPy into the interpreter's code."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.executor.native.launch import FRESH_KEY, Launch
from feedline.executor.native.llvm.compiler import load
from feedline.executor.native.llvm.target import Target
from feedline.executor.native.runtime.interpreter import Code, Slot
from feedline.executor.tape.ir import Instruction, Loop, View, flattened
from feedline.executor.tape.sizes import Int, Size
from feedline.executor.tape.views import Buffer


class Program:
    """`slots` is how the interpreter's state begins. A run fills in the `symbols` and the addresses
    of the `temporaries`. `instructions` has what stands at each position that does work.
    """

    def __init__(self, steps: Sequence[Instruction], symbol_count: int, target: Target) -> None:
        buffers = {view.buffer: None for step in steps for view in (*step.reads, *step.writes)}
        positions = [buffer.position for buffer in buffers if buffer.position is not None]
        positions += [step.rows.position for step in steps if isinstance(step, Loop)]
        count = max(positions, default=-1) + 1
        self.symbols = slice(Slot.PARAMETERS + count, Slot.PARAMETERS + count + symbol_count)
        self.instructions: dict[int, Instruction] = {}
        self._target = target
        self._slots, self._code = [0] * self.symbols.stop, list[int]()
        self._slots[Slot.PARAMETER_COUNT] = count
        self._constants: dict[int, int] = {}
        self._sizes: dict[str, int] = {}  # the slots of those that are already computed
        self.temporaries = {buffer: self._new() for buffer in buffers if buffer.is_temporary}
        self._assemble(steps)
        self._emit(Code.END)
        self.code = np.array(self._code, np.int64)
        self._slots[Slot.CODE] = self.code.ctypes.data
        self.slots = np.array(self._slots, np.int64)
        self.most_words = max((len(step.args) for step in flattened(steps)), default=0)

    def length(self, position: int) -> int:
        return self._code[position + 1]

    def _assemble(self, steps: Sequence[Instruction]) -> None:
        for step in steps:
            if isinstance(step, Loop):
                self._loop(step)
            elif isinstance(step, Launch):
                kernel = load(step.source(self._target), self._target)
                words = [slot for arg in step.args for slot in self._word(arg)]
                self.instructions[self._emit(Code.LAUNCH, kernel, *words)] = step
            else:
                self.instructions[self._emit(Code.PYTHON)] = step

    def _loop(self, loop: Loop) -> None:
        zero, one, count = self._constant(0), self._constant(1), self._size(loop.count)
        width = 8 * len(loop.rows.symbols)
        row, done = self._new(), self._new()
        first = self._size((loop.count - 1) * width if loop.reverse else 0)
        self._emit(Code.MULTIPLY_ADD, row, first, one, Slot.PARAMETERS + loop.rows.position)
        self._emit(Code.MULTIPLY_ADD, done, zero, zero, zero)
        skip = self._emit(Code.JUMP_IF_LESS, -1, count, one)
        outside, top = dict(self._sizes), len(self._code)
        for column, symbol in enumerate(loop.rows.symbols):
            self._emit(Code.LOAD, self.symbols.start + symbol, row, self._constant(8 * column))
        self._assemble(loop.body)
        self._emit(
            Code.MULTIPLY_ADD, row, self._constant(-width if loop.reverse else width), one, row
        )
        self._emit(Code.MULTIPLY_ADD, done, one, one, done)
        self._emit(Code.JUMP_IF_LESS, top, done, count)
        self._code[skip + 2], self._sizes = len(self._code), outside

    def _word(self, arg: Any) -> tuple[int, int]:
        if isinstance(arg, View):
            return self._address(arg.buffer), self._size(arg.offset)
        if arg is FRESH_KEY:
            self._emit(Code.KEY, key := self._new())
            return key, self._constant(0)
        return self._size(arg), self._constant(0)

    def _address(self, buffer: Buffer) -> int:
        if buffer.position is not None:
            return Slot.PARAMETERS + buffer.position
        if buffer.array is not None:
            return self._constant(buffer.array.ctypes.data)
        return self.temporaries[buffer]

    def _size(self, size: Int) -> int:
        if not isinstance(size, Size):
            return self._constant(int(size))
        if size.source not in self._sizes:
            total = zero = self._constant(0)
            for symbols, factor in size.terms:
                product = self._constant(factor)
                *leading, last = [self.symbols.start + s for s in symbols] or [self._constant(1)]
                for symbol in leading:
                    product = self._multiply_add(product, symbol, zero)
                total = self._multiply_add(product, last, total)
            self._sizes[size.source] = total
        return self._sizes[size.source]

    def _multiply_add(self, *operands: int) -> int:
        self._emit(Code.MULTIPLY_ADD, result := self._new(), *operands)
        return result

    def _constant(self, value: int) -> int:
        if value not in self._constants:
            self._constants[value] = self._new(value)
        return self._constants[value]

    def _new(self, value: int = 0) -> int:
        self._slots.append(value)
        return len(self._slots) - 1

    def _emit(self, code: Code, *operands: int) -> int:
        position = len(self._code)
        self._code += [code, 2 + len(operands), *operands]
        return position
