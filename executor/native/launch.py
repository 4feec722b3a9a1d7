"""Kernels, and the instruction that runs one.

A kernel is `i64 kernel(i64* words, i64 chunk, i8* scratch)`. The words are its addresses and
run-time sizes. Asked for chunk -1, it returns how many chunks it has. Threads then run those in
any order, and each returns zero, or else it has met a bad index.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, wraps
from typing import Any, NamedTuple

import numpy as np

from feedline.executor.native.llvm.builder import Builder
from feedline.executor.native.llvm.target import Target
from feedline.executor.native.llvm.values import INT64, DType, Int, Pointer, Value
from feedline.executor.tape.ir import Buffer, Instruction, View

SCRATCH_BYTES = 4 << 20
FRESH_KEY = object()  # as a word: a number that no other launch gets, from which to make draws
_STATIC = (int, float, str, bytes, type(None), np.dtype, np.generic)


class KernelBuilder(Builder):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.words = Pointer(self, "%words", INT64)
        self.scratch = Pointer(self, "%scratch", np.dtype(np.uint8))  # this thread's, page-aligned
        self._is_divided = False

    def chunks(self, count: Int) -> Value:
        """Divide the work, and get the number of the chunk to do. Call it before any other work.

        The count may not depend on the number of threads, or the results would.
        """
        self._is_divided = True
        chunk = Value(self, "%chunk", INT64)
        with self.when(chunk < 0):
            self.return_(count)
        return chunk

    def fail(self, step: int, index: Int, count: Int) -> None:
        """Stop, because a step has met an index that is out of range."""
        for position, value in enumerate((step, index, count)):
            self.scratch.view(INT64)[position] = value
        self.return_(1)

    def text(self) -> str:
        assert self._is_divided, "the kernel did not call `chunks`"
        return self.module("ptr noalias readonly %words, i64 %chunk, ptr %scratch")


class Out(NamedTuple):
    """Marks a view that a kernel writes, and may also read."""

    view: View


class RunTime(NamedTuple):
    """Marks an int that is not worth a kernel of its own for each value."""

    size: Any


@dataclass(frozen=True, eq=False)
class Launch(Instruction):
    """`args` are the kernel's words: sizes, and views, which stand for their first elements.

    `label` may be a tuple, with an operator for each step of the kernel.
    """

    source: Callable[[Target], str]
    written: tuple[View, ...]
    explain: Instruction | None = None  # if the kernel fails, running this raises the error
    donors: Mapping[Buffer, Sequence[Buffer]] = field(default_factory=dict)  # see Nest.donors

    @property
    def writes(self) -> list[View]:
        return list(self.written)


class _Word(NamedTuple):
    pointee: DType | None


def kernel(write: Callable[..., None]) -> Callable[..., Launch]:
    """Make `write(builder, *args)` a function from real arguments to a Launch.

    `write` gets a Pointer for each View or Out, a Value for each Size or RunTime, and everything
    else as it is, inside tuples too. It runs once for each combination of those other arguments.
    """

    @lru_cache(maxsize=1024)
    def source(pattern: tuple[Any, ...], target: Target) -> str:
        f, count = KernelBuilder(target), 0

        def declare(item: Any) -> Any:
            nonlocal count
            if not isinstance(item, _Word):
                return item
            word, count = f.words[count], count + 1
            return word if item.pointee is None else f.pointer(word, item.pointee)

        write(f, *_mapped(declare, pattern))
        return f.text()

    @wraps(write)
    def launch(*args: Any, label: Any = None) -> Launch:
        words: list[Any] = []
        written: list[View] = []

        def abstract(item: Any) -> Any:
            if isinstance(item, _STATIC):
                return item
            if isinstance(item, Out):
                written.append(item := item.view)
            words.append(item.size if isinstance(item, RunTime) else item)
            return _Word(item.dtype if isinstance(item, View) else None)

        pattern = _mapped(abstract, args)
        return Launch(
            write.__name__,
            written[0] if written else None,
            tuple(words),
            lambda target: source(pattern, target),
            tuple(written),
            label=label,
        )

    return launch


def _mapped(change: Callable[[Any], Any], item: Any) -> Any:
    if not isinstance(item, tuple | list) or isinstance(item, View | Out | RunTime | _Word):
        return change(item)
    parts = [_mapped(change, part) for part in item]
    return type(item)(*parts) if hasattr(item, "_fields") else tuple(parts)
