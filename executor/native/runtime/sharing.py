"""The native code with which threads share a kernel's chunks.

The caller deals each thread a range of chunks. A thread claims them one by one from the front of
its own range, and then from the back of the others'. So the caller never waits for a helper that
has not begun, and data mostly stays in the cache of the core that wrote it.
"""

import ctypes
import sys
from enum import IntEnum
from typing import Any

import numpy as np

from feedline.executor.native.llvm.builder import Builder
from feedline.executor.native.llvm.target import Target
from feedline.executor.native.llvm.values import INT32, INT64, Int, Pointer, Value

MAX_THREADS = 32
LINE = 16  # words in two cache lines, which CPUs fetch together

_SPIN_NS = 300_000  # longer than Python takes between two steps
_PATIENCE_NS = 200_000  # for a helper's last chunk, on top of what the caller's own took
_NAP_US = 50
_ALONE_PER_STALL = 16  # so waiting for helpers that have lost their cores costs at most a 16th
_MAX_ALONE_NS = 200_000_000


class Pool(IntEnum):
    """The words of the process's pool. Each thread's Seat follows."""

    KERNEL = 0
    WORDS = 1
    THREADS = 2
    FLOAT_MODE = 3
    DONE = LINE
    FAILED = LINE + 1
    FAILURE = LINE + 2  # three words
    TAKEN = 2 * LINE  # by one caller at a time; others work alone
    ALONE_UNTIL = 2 * LINE + 1
    KEY = 2 * LINE + 2  # the last one given out for random draws
    # Addresses of C functions, which need no GIL.
    CLOCK = 3 * LINE
    ACQUIRE = 3 * LINE + 1
    RELEASE = 3 * LINE + 2
    YIELD = 3 * LINE + 3
    SEATS = 4 * LINE


class Seat(IntEnum):
    RANGE = 0  # the first chunk that is left, and in the upper half one past the last
    ASLEEP = 1
    LOCK = 2  # held, except to wake the helper. The caller's is never released
    SCRATCH = 3
    NUMBER = 4


def c_functions() -> dict[Pool, Any]:
    """CPython's own locks and clock work alike on every system."""
    python = ctypes.pythonapi
    clock = "PyTime_PerfCounterRaw" if sys.version_info >= (3, 13) else "_PyTime_GetPerfCounter"
    if sys.platform == "win32":
        give_way = ctypes.windll.kernel32.SwitchToThread
    else:
        give_way = ctypes.CDLL(None).sched_yield
    return {
        Pool.CLOCK: getattr(python, clock),
        Pool.ACQUIRE: python.PyThread_acquire_lock_timed,
        Pool.RELEASE: python.PyThread_release_lock,
        Pool.YIELD: give_way,
    }


class Sharing:
    def __init__(self, f: Builder, pool: Pointer) -> None:
        self._f, self._pool = f, pool
        self._is_x86 = f.target.triple.startswith("x86")

    def now(self) -> Value:
        """Nanoseconds on `time.perf_counter`'s clock."""
        if sys.version_info < (3, 13):
            return self._f.call_at(self._pool[Pool.CLOCK])
        result = self._f.local(INT64, 1)
        self._f.call_at(self._pool[Pool.CLOCK], result)
        return result[0]

    def take(self) -> Value:
        """Try for the pool. If this gives true, `run` must follow."""
        f, pool = self._f, self._pool
        before = f.variable(1)
        with f.when(self.now() >= self._read(pool + Pool.ALONE_UNTIL)):
            before.value = self._swap(pool + Pool.TAKEN, 1)
        taken: Value = before.value.equals(0)
        return taken

    def run(
        self, kernel: Value, words: Pointer, chunks: Value, threads: Value, own: Pointer
    ) -> Value:
        """Whether a chunk failed. Then the caller's scratch, `own`, starts with the failure."""
        f, pool = self._f, self._pool
        pool[Pool.KERNEL], pool[Pool.WORDS], pool[Pool.THREADS] = kernel, f.address(words), threads
        pool[Pool.FLOAT_MODE], pool[Pool.DONE], pool[Pool.FAILED] = self._float_mode(), 0, 0
        for number in f.range(threads):
            seat = self._seat(number)
            first, end = ((chunks * n + threads - 1) // threads for n in (number, number + 1))
            self._swap(seat + Seat.RANGE, first | end << 32)
            with f.when(self._read(seat + Seat.ASLEEP).differs(0)):
                self._wake(seat)
        began = self.now()
        self._wait(chunks, began, self._work(f.constant(0), own))
        failed: Value = pool[Pool.FAILED].differs(0)
        with f.when(failed):
            own.view(INT64).store((pool + Pool.FAILURE).load(3))
        self._write(pool + Pool.TAKEN, 0)
        return failed

    def _wake(self, seat: Pointer) -> None:
        with self._f.when(self._swap(seat + Seat.ASLEEP, 0).differs(0)):
            self._f.call_at(self._pool[Pool.RELEASE], seat[Seat.LOCK])

    def _wait(self, chunks: Value, began: Value, own_chunks: Value) -> None:
        """A helper that takes far too long has lost its core: give it ours, then go on alone."""
        f, pool = self._f, self._pool
        with f.when(self._read(pool + Pool.DONE) < chunks):
            idle = self.now()
            deadline = idle + 2 * (idle - began) // f.max(own_chunks, 1) + _PATIENCE_NS
            with f.while_(lambda: self._read(pool + Pool.DONE) < chunks):
                self._pause()
                with f.when(self.now() > deadline):
                    self._acquire(self._seat(0), _NAP_US)
            with f.when((ended := self.now()) > deadline):
                alone = f.min((ended - deadline) * _ALONE_PER_STALL, _MAX_ALONE_NS)
                self._write(pool + Pool.ALONE_UNTIL, ended + alone)

    def serve(self, seat: Pointer) -> None:
        """A helper's life: work, spin for a moment, sleep."""
        f = self._f
        with f.while_(lambda: f.constant(True, bool)):
            self._work(seat[Seat.NUMBER], f.pointer(seat[Seat.SCRATCH]))
            deadline = self.now() + _SPIN_NS
            with f.while_(lambda: ~self._has_work(seat) & (self.now() < deadline)):
                spins = f.variable(0)
                with f.while_(lambda: ~self._has_work(seat) & (spins.value < 256)):
                    self._pause()
                    spins.value += 1
                with f.when(spins.value.equals(256)):
                    f.call_at(self._pool[Pool.YIELD])
            self._sleep(seat)

    def _sleep(self, seat: Pointer) -> None:
        """Whoever clears ASLEEP first decides: if the caller does, it releases the lock."""
        f = self._f
        with f.when(~self._has_work(seat)):
            self._swap(seat + Seat.ASLEEP, 1)
            with f.when(self._has_work(seat)):
                self._wake(seat)
            self._acquire(seat, -1)

    def _work(self, number: Value, scratch: Pointer) -> Value:
        """Run chunks until none is left, and return how many.

        A claim proves that its job is unfinished, so the job is read only after one.
        """
        f, pool = self._f, self._pool
        count, threads = f.variable(0), f.max(self._read(pool + Pool.THREADS), number + 1)
        for distance in f.range(threads):
            place = self._seat((number + distance) % threads) + Seat.RANGE
            seen = f.variable(0)

            def some_left(place: Pointer = place, seen: Any = seen) -> Value:
                seen.value = self._read(place)
                return _is_not_empty(seen.value)

            with f.while_(some_left):
                is_own, old = f.alike(distance)[0].equals(0), seen.value
                with f.when(self._replace(place, old, old + f.select(is_own, 1, -(1 << 32)))):
                    with f.when(count.value.equals(0) & number.differs(0)):
                        self._set_float_mode(pool[Pool.FLOAT_MODE])
                    self._run_chunk(f.select(is_own, old & 0xFFFFFFFF, (old >> 32) - 1), scratch)
                    count.value += 1
        with f.when(count.value > 0):
            f.value(f"atomicrmw add {pool + Pool.DONE}, {count.value} seq_cst", INT64)
        return count.value

    def _run_chunk(self, chunk: Value, scratch: Pointer) -> None:
        f, pool = self._f, self._pool
        status = f.call_at(pool[Pool.KERNEL], f.pointer(pool[Pool.WORDS]), chunk, scratch)
        with f.when(status.differs(0)), f.when(self._swap(pool + Pool.FAILED, 1).equals(0)):
            (pool + Pool.FAILURE).store(scratch.view(INT64).load(3))

    def fresh_key(self) -> Value:
        step = 1 << 20  # a kernel adds the upper half of a position to it
        return self._f.value(f"atomicrmw add {self._pool + Pool.KEY}, i64 {step} monotonic", INT64)

    def _seat(self, number: Int) -> Pointer:
        return self._pool + Pool.SEATS + number * LINE

    def _has_work(self, seat: Pointer) -> Value:
        return _is_not_empty(self._read(seat + Seat.RANGE))

    def _acquire(self, seat: Pointer, microseconds: int) -> None:
        timeout, stop_on_signals = self._f.constant(microseconds), self._f.constant(0, INT32)
        self._f.call_at(self._pool[Pool.ACQUIRE], seat[Seat.LOCK], timeout, stop_on_signals)

    def _read(self, place: Pointer) -> Value:
        return self._f.value(f"load atomic i64, {place} seq_cst, align 8", INT64)

    def _write(self, place: Pointer, value: Int) -> None:
        self._f.lines.append(f"store atomic {self._f.alike(value)[0]}, {place} release, align 8")

    def _swap(self, place: Pointer, value: Int) -> Value:
        return self._f.value(f"atomicrmw xchg {place}, {self._f.alike(value)[0]} seq_cst", INT64)

    def _replace(self, place: Pointer, old: Value, new: Value) -> Value:
        pair = self._f.assign(f"cmpxchg {place}, {old}, {new} seq_cst seq_cst")
        return self._f.value(f"extractvalue {{i64, i1}} {pair}, 1", np.dtype(bool))

    def _pause(self) -> None:
        if self._is_x86:
            self._f.call("void", "llvm.x86.sse2.pause")
        else:
            self._f.call("void", "llvm.aarch64.hint", self._f.constant(1, INT32))

    def _float_mode(self) -> Value:
        """Rounding and the treatment of subnormal numbers, in which helpers follow the caller."""
        if not self._is_x86:
            return Value(self._f, self._f.call("i64", "llvm.aarch64.get.fpcr"), INT64)
        self._f.call("void", "llvm.x86.sse.stmxcsr", mode := self._f.local(INT32, 1))
        return mode[0].astype(INT64)

    def _set_float_mode(self, mode: Value) -> None:
        if not self._is_x86:
            self._f.call("void", "llvm.aarch64.set.fpcr", mode)
            return
        (place := self._f.local(INT32, 1)).store(mode.astype(INT32))
        self._f.call("void", "llvm.x86.sse.ldmxcsr", place)


def _is_not_empty(claims: Value) -> Value:
    return (claims & 0xFFFFFFFF) < (claims >> 32)  # type: ignore[no-any-return]


def helper_source(target: Target) -> str:
    f = Builder(target)
    seat = Pointer(f, "%seat", INT64)
    Sharing(f, seat + (-Pool.SEATS - seat[Seat.NUMBER] * LINE)).serve(seat)
    return f.module("ptr %seat")
