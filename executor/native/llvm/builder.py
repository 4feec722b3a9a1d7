"""Writes one LLVM function, with Python's `for` and `with` standing for its control flow."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from feedline.executor.native.llvm.target import Target
from feedline.executor.native.llvm.values import (
    INT32,
    INT64,
    Code,
    Int,
    Number,
    Pointer,
    Value,
    type_name,
)

ENTRY = "@entry"  # the function's name, until the compiler gives it one of its own


class Variable:
    """A value that loops and branches may replace. LLVM keeps it in a register."""

    def __init__(self, slot: str, first: Value) -> None:
        self._slot, self._first = slot, first
        self.value = first

    @property
    def value(self) -> Value:
        return self._first.like(f"load {self._first.type}, ptr {self._slot}")

    @value.setter
    def value(self, new: Number) -> None:
        code = self._first.code
        code.lines.append(f"store {code.alike(self._first, new)[1]}, ptr {self._slot}")


class Builder(Code):
    """Methods that take an `Int` work out plain ints at once, and write no code for them."""

    def __init__(self, target: Target) -> None:
        super().__init__()
        self.target = target
        self._slots: list[str] = []

    def variable(self, first: Number) -> Variable:
        (value,) = self.alike(first)
        return Variable(self._allocate(value.type), value)

    def local(self, dtype: Any, count: int) -> Pointer:
        """A small array on the stack."""
        dtype = np.dtype(dtype)
        return Pointer(self, self._allocate(f"[{count * dtype.itemsize} x i8], align 64"), dtype)

    def _allocate(self, what: str) -> str:
        self._slots.append(f"%s{len(self._slots)} = alloca {what}")
        return f"%s{len(self._slots) - 1}"

    def range(self, start: Int, stop: Int | None = None, step: Int = 1) -> Iterator[Int]:
        """A loop, counting up. The `for` body is written once, and may not `break`."""
        start, stop = (0, start) if stop is None else (start, stop)
        known = isinstance(start, int) and isinstance(stop, int)
        if known and isinstance(step, int) and start + step >= stop:
            yield from [start] if start < stop else []
            return
        first, last = self.alike(start, stop)
        index = self.variable(first)
        with self.when(True if known else first < last):
            body, end = self._labels()
            self.lines += [f"br label %{body}", f"{body}:"]
            yield (current := index.value)
            index.value = following = current + step
            self.lines += [f"br {following < last}, label %{body}, label %{end}", f"{end}:"]

    @contextmanager
    def while_(self, condition: Callable[[], Value]) -> Iterator[None]:
        test, _ = self._labels()
        self.lines += [f"br label %{test}", f"{test}:"]
        with self.when(condition()):
            yield
            self._leave(f"br label %{test}")

    @contextmanager
    def when(self, condition: Value | bool) -> Iterator[None]:
        if condition is True:
            yield
            return
        test = condition if isinstance(condition, Value) else "i1 false"
        body, end = self._labels()
        self.lines += [f"br {test}, label %{body}, label %{end}", f"{body}:"]
        yield
        self.lines += [f"br label %{end}", f"{end}:"]

    def return_(self, result: Int) -> None:
        self._leave(f"ret {self.alike(result)[0]}")

    def _leave(self, jump: str) -> None:
        self.lines += [jump, f"{self._labels()[1]}:"]

    def _labels(self) -> tuple[str, str]:
        self.lines.append("")  # so that the next pair differs
        return f"begin{len(self.lines)}", f"end{len(self.lines)}"

    def select(self, condition: Value | bool, yes: Any, no: Any) -> Any:
        if not isinstance(condition, Value):
            return yes if condition else no
        if isinstance(yes, Pointer):
            return Pointer(self, self.assign(f"select {condition}, {yes}, {no}"), yes.dtype)
        yes, no = (each.splat(max(each.lanes, condition.lanes)) for each in self.alike(yes, no))
        return yes.like(f"select {condition}, {yes}, {no}")

    def min(self, a: Any, b: Any) -> Any:
        """With a NaN the answer is `b`, as in the CPU's own instruction."""
        return self.select(a < b, a, b)

    def max(self, a: Any, b: Any) -> Any:
        return self.select(a > b, a, b)

    def fma(self, a: Number, b: Number, c: Number) -> Value:
        """a * b + c, in one instruction where the CPU has one."""
        return self.intrinsic("fmuladd", a, b, c)

    def mask(self, count: Int, lanes: int) -> Value | None:
        """The first `count` lanes, or None if that is known to be all of them."""
        if isinstance(count, int):
            active = [lane < count for lane in range(lanes)]
            return None if all(active) else self.constant(active, bool, lanes)
        count = self.max(self.min(count, lanes), 0).astype(INT32)
        below: Value = self.constant(list(range(lanes)), INT32, lanes) < count
        return below

    def vector(self, scalars: Sequence[Value]) -> Value:
        vector = scalars[0].splat(len(scalars))
        for lane, scalar in enumerate(scalars[1:], 1):
            vector = vector.with_lane(lane, scalar)
        return vector

    def across(self, vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
        """A vector's lanes combined into one, by halves."""
        while (half := vector.lanes // 2) >= 1:
            low, high = vector.shuffle(range(half)), vector.shuffle(range(half, 2 * half))
            vector = combine(low, high)
        return vector

    def pointer(self, address: Value, dtype: Any = INT64) -> Pointer:
        return Pointer(self, self.assign(f"inttoptr {address} to ptr"), np.dtype(dtype))

    def address(self, pointer: Pointer) -> Value:
        return self.value(f"ptrtoint {pointer} to i64", INT64)

    def call_at(self, address: Value, *arguments: Value | Pointer, result: Any = INT64) -> Value:
        """Call the C function at an address."""
        dtype, function = np.dtype(result), self.pointer(address).name
        listed = ", ".join(map(str, arguments))
        return self.value(f"call {type_name(dtype)} {function}({listed})", dtype)

    def module(self, parameters: str) -> str:
        """The finished function, which returns an i64: zero, unless it has said otherwise."""
        bits = 8 * self.target.vector_bytes
        # Without a stack probe, which Windows would look for in the C compiler's library.
        traits = f'nounwind "no-stack-arg-probe" "no-builtins" "prefer-vector-width"="{bits}"'
        heading = f"define i64 {ENTRY}({parameters}) {traits} {{"
        return "\n".join([*self.declarations, heading, *self._slots, *self.lines, "ret i64 0\n}"])
