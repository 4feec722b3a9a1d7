"""The native function that runs a program of launches, loops and integer arithmetic.

It is compiled once, whatever the tape. Its state is an array of 64-bit slots, so it can return to
Python for an instruction and then be called again to go on. It then returns that instruction's
position, as it does when a kernel fails. At the end it returns -1 less the nanoseconds it took.
"""

import ctypes
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np

from feedline.executor.native.llvm.builder import Builder
from feedline.executor.native.llvm.compiler import load
from feedline.executor.native.llvm.target import Target, host
from feedline.executor.native.llvm.values import INT64, Pointer, Value
from feedline.executor.native.runtime.sharing import Sharing


class Slot(IntEnum):
    """The first slots. Then come the parameters' addresses, and then whatever a program needs."""

    CODE = 0
    POOL = 1
    SCRATCH = 2
    WORDS = 3  # room for the words of any launch
    THREADS = 4
    TIMES = 5  # if not zero, where to add up nanoseconds by position
    TOOK = 6  # nanoseconds before the returns to Python so far
    RETURNED = 7  # when, by `time.perf_counter_ns`
    PARAMETER_COUNT = 8
    PARAMETERS = 9


class Code(IntEnum):
    """An instruction is one of these, its own length, and operands, most of which name slots."""

    END = 0
    PYTHON = 1
    MULTIPLY_ADD = 2  # a = b * c + d
    LOAD = 3  # a = the int64 at address b + c
    JUMP_IF_LESS = 4  # to position a, if b < c
    KEY = 5  # a = a new key for random draws
    LAUNCH = 6  # the kernel's address, and for each of its words two slots to add


def source(target: Target) -> str:
    f = Builder(target)
    slots, parameters = Pointer(f, "%slots", INT64), Pointer(f, "%parameters", INT64)
    start, sharing = Value(f, "%start", INT64), Sharing(f, f.pointer(slots[Slot.POOL]))
    # These are a tuple and NumPy arrays, which no other thread can change.
    items = (parameters.view(np.uint8) + tuple.__basicsize__).view(INT64)
    for number in f.range(slots[Slot.PARAMETER_COUNT]):
        data = f.pointer(items[number] + object.__basicsize__)[0]
        slots[number + Slot.PARAMETERS] = data
    code, position, began = f.pointer(slots[Slot.CODE]), f.variable(start), sharing.now()
    began -= f.select(position.value > 0, slots[Slot.TOOK], 0)
    with f.while_(lambda: code[position.value].differs(Code.END)):
        here = position.value
        at = code + here
        position.value = here + at[1]
        with f.when(at[0].equals(Code.MULTIPLY_ADD)):
            slots[at[2]] = slots[at[3]] * slots[at[4]] + slots[at[5]]
        with f.when(at[0].equals(Code.LOAD)):
            slots[at[2]] = f.pointer(slots[at[3]] + slots[at[4]])[0]
        with f.when(at[0].equals(Code.JUMP_IF_LESS)), f.when(slots[at[3]] < slots[at[4]]):
            position.value = at[2]
        with f.when(at[0].equals(Code.KEY)):
            slots[at[2]] = sharing.fresh_key()
        with f.when(at[0].equals(Code.PYTHON)):
            slots[Slot.RETURNED] = now = sharing.now()
            slots[Slot.TOOK] = now - began
            f.return_(here)
        with f.when(at[0].equals(Code.LAUNCH)):
            _timed_launch(f, sharing, slots, at, here)
    slots[Slot.RETURNED] = now = sharing.now()
    f.return_(~f.max(now - began, 0))
    return f.module("ptr %slots, ptr %parameters, i64 %start")


def _timed_launch(f: Builder, sharing: Sharing, slots: Pointer, at: Pointer, here: Value) -> None:
    times, is_timed = f.pointer(slots[Slot.TIMES]), slots[Slot.TIMES].differs(0)
    with f.when(is_timed):
        times[here] -= sharing.now()
    _launch(f, sharing, slots, at, here)
    with f.when(is_timed):
        times[here] += sharing.now()


def _launch(f: Builder, sharing: Sharing, slots: Pointer, at: Pointer, here: Value) -> None:
    kernel, words, scratch = at[2], f.pointer(slots[Slot.WORDS]), f.pointer(slots[Slot.SCRATCH])
    for number in f.range((at[1] - 3) >> 1):
        words[number] = slots[at[2 * number + 3]] + slots[at[2 * number + 4]]
    chunks = f.call_at(kernel, words, f.constant(-1), scratch)
    threads = f.min(slots[Slot.THREADS], chunks)
    left = f.variable(chunks)
    with f.when((threads > 1) & (chunks < 1 << 31)), f.when(sharing.take()):
        with f.when(sharing.run(kernel, words, chunks, threads, scratch)):
            f.return_(here)
        left.value = 0
    for chunk in f.range(left.value):
        with f.when(f.call_at(kernel, words, *f.alike(chunk), scratch).differs(0)):
            f.return_(here)


@cache
def entries() -> tuple[Any, Any]:
    """The interpreter as a function that releases the GIL, and as one that keeps it."""
    address = load(source(host()), host())
    signature = ctypes.c_int64, ctypes.c_void_p, ctypes.py_object, ctypes.c_int64
    return ctypes.CFUNCTYPE(*signature)(address), ctypes.PYFUNCTYPE(*signature)(address)
