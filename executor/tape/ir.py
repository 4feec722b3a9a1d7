"""A tape: the array calls of one step, on strided views of buffers that may have no memory yet.

Instructions run in order and may overwrite what earlier ones wrote. There are few kinds, so a
device's linker has little to know, and nothing about ops. Any size may be 0 or 1 at run time.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from feedline.executor.tape.sizes import Size, same
from feedline.executor.tape.symbols import NotTraceable, Rows, Symbols
from feedline.executor.tape.views import Buffer, Shape, View, collapse

# What instructions are made of, so that a linker needs one import.
__all__ = ["Buffer", "NotTraceable", "Shape", "View", "collapse"]


class Scalar(NamedTuple):
    """An operand that is known at run time: `size`, converted to `dtype`."""

    size: Size
    dtype: np.dtype[Any]
    is_float: bool = False  # then `size` holds the bits of a float64


Operand = View | Scalar | np.generic


@dataclass(frozen=True, eq=False)
class Instruction:
    name: str
    out: View | None
    args: tuple[Any, ...]
    label: Any = field(default=None, kw_only=True)  # the operator that it came from

    @property
    def reads(self) -> list[View]:
        return [arg for arg in self.args if isinstance(arg, View)]

    @property
    def writes(self) -> list[View]:
        return [] if self.out is None else [self.out]


@dataclass(frozen=True, eq=False)
class Map(Instruction):
    """out = name(*args), element by element. `name` is a ufunc's, "where" or "copy", which casts.

    Views have the shape of `out`, and scalars the dtype that the ufunc computes in.
    """

    out: View
    args: tuple[Operand, ...]


@dataclass(frozen=True, eq=False)
class Reduce(Instruction):
    """The ufunc "add", "maximum" or "minimum" along the axes on which `out` has only size one.

    A sum of nothing is zero. Guards keep the other two from meeting an empty axis.
    """

    out: View
    args: tuple[View]

    @property
    def axes(self) -> tuple[int, ...]:
        pairs = zip(self.args[0].shape, self.out.shape, strict=True)
        return tuple(axis for axis, pair in enumerate(pairs) if not same(*pair))


@dataclass(frozen=True, eq=False)
class Matmul(Instruction):
    """Three views of one dtype and one rank, two or more, with the same leading sizes."""

    out: View
    args: tuple[View, View]


@dataclass(frozen=True, eq=False)
class Gather(Instruction):
    """out[..., i, ...] = source[..., index[..., i, ...], ...] along `axis`, for (source, index).

    `index` has the shape of `out`, and so has `source` on the other axes. Taking whole rows is the
    case where `index` has strides of zero. With n elements along the axis, an index from -n to -1
    counts from the end, and one outside -n to n - 1 is an error that touches no memory.
    """

    out: View
    args: tuple[View, View]
    axis: int


@dataclass(frozen=True, eq=False)
class Scatter(Instruction):
    """Merges values[..., i, ...] into out[..., index[..., i, ...], ...], for (values, index).

    The reverse of Gather: `out` is laid out as its source, so it may have strides of zero. `name`
    is "add", "maximum", "minimum" or "copy", in which any one of equal indices may win.
    """

    out: View
    args: tuple[View, View]
    axis: int

    @property
    def reads(self) -> list[View]:
        return super().reads + self.writes


@dataclass(frozen=True, eq=False)
class Uniform(Instruction):
    """Fresh float32 draws from [0, 1), in a C-contiguous `out`."""

    out: View
    args: tuple[()]


@dataclass(frozen=True, eq=False)
class Call(Instruction):
    """Anything else: `function(xp, out, *args)`, with real arrays for views and ints for sizes.

    `out` may be read as well as written. A call without one is a check and is never dropped.
    """

    function: Callable[..., object]

    @property
    def reads(self) -> list[View]:
        return super().reads + self.writes


@dataclass(frozen=True, eq=False)
class Check(Call):
    """Has (indices, size, ignored), and raises if an index is not in range(size) or `ignored`."""


@dataclass(frozen=True, eq=False)
class Loop(Instruction):
    """Runs `body`, which holds no Loop, `count` times: each with a row's values for its symbols.

    A temporary that only this body uses carries nothing from one iteration to the next.
    """

    out: None
    args: tuple[()]
    body: Sequence[Instruction]
    rows: Rows
    count: Size | int
    reverse: bool = False  # from the last row to the first

    @cached_property
    def reads(self) -> list[View]:
        return [view for instruction in self.body for view in instruction.reads]

    @cached_property
    def writes(self) -> list[View]:
        return [view for instruction in self.body for view in instruction.writes]


# Runs a tape, given its parameters and a value for each symbol. Those of loops are placeholders.
# While no symbol changes, it gets the very same tuple.
Linked = Callable[[Sequence[Any], tuple[int, ...]], None]


@dataclass
class Tape:
    instructions: list[Instruction]
    symbols: Symbols = field(default_factory=Symbols)

    def buffers(self) -> Iterator[Buffer]:
        views = (view for i in self.instructions for view in (*i.reads, *i.writes))
        return iter(dict.fromkeys(view.buffer for view in views))


def flattened(instructions: Iterable[Instruction]) -> Iterator[Instruction]:
    """With each loop's body in the place of the loop."""
    for instruction in instructions:
        yield from instruction.body if isinstance(instruction, Loop) else [instruction]


def rewritten(instruction: Instruction, change: Callable[[Any], Any]) -> Instruction:
    """With `change` applied to the result and to each argument, throughout a loop's body."""
    if isinstance(instruction, Loop):
        return replace(instruction, body=[rewritten(step, change) for step in instruction.body])
    return replace(
        instruction, out=change(instruction.out), args=tuple(map(change, instruction.args))
    )
