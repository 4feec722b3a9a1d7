"""A tape: the array calls of one step, on strided views of buffers that may have no memory yet.

Instructions run in order and may overwrite what earlier ones wrote. There are four kinds, so a
device's linker has little to know, and nothing about ops.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int, ...]


class NotTraceable(Exception):
    """The work depends on values, not only on shapes, so it has to run eagerly."""


@dataclass(eq=False)
class Buffer:
    """A temporary, or, with `array`, C-contiguous memory that outlives the step.

    That is state, a constant, or where an input or an output is kept.
    """

    nbytes: int
    array: Any = None


class View(NamedTuple):
    buffer: Buffer
    offset: int  # in bytes, like the strides, which may be zero or negative
    shape: Shape
    strides: Shape
    dtype: np.dtype[Any]

    @classmethod
    def new(cls, shape: Shape, dtype: Any, order: Sequence[int] | None = None) -> "View":
        """All of a new temporary. `order` lists the axes from outermost to innermost."""
        dtype = np.dtype(dtype)
        strides, stride = [0] * len(shape), dtype.itemsize
        for axis in reversed(range(len(shape)) if order is None else order):
            strides[axis], stride = stride, stride * shape[axis]
        return cls(Buffer(stride), 0, tuple(shape), tuple(strides), dtype)

    @classmethod
    def of(cls, array: Any) -> "View":
        """All of an existing C-contiguous array."""
        return cls.new(array.shape, array.dtype)._replace(buffer=Buffer(array.nbytes, array))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def order(self) -> list[int]:
        """The axes from outermost to innermost in memory."""
        return sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis]))

    @property
    def is_whole(self) -> bool:
        """Whether the view reaches each element of its buffer exactly once."""
        stride = self.dtype.itemsize
        for axis in reversed(self.order):
            if self.shape[axis] != 1 and self.strides[axis] != stride:
                return False
            stride *= self.shape[axis]
        return stride == self.buffer.nbytes

    @property
    def extent(self) -> tuple[int, int]:
        """The first byte that the view may touch, and one past the last."""
        reach = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        low = self.offset + sum(step for step in reach if step < 0)
        return low, self.offset + sum(step for step in reach if step > 0) + self.dtype.itemsize

    def same_layout(self, other: "View") -> bool:
        """Whether equal indices fall at equal offsets in the two buffers."""
        if (self.offset, self.shape, self.dtype) != (other.offset, other.shape, other.dtype):
            return False
        return all(
            size == 1 or ours == theirs
            for size, ours, theirs in zip(self.shape, self.strides, other.strides, strict=True)
        )

    def part(self, axis: int, start: int, stop: int) -> "View":
        shape = (*self.shape[:axis], stop - start, *self.shape[axis + 1 :])
        return self._replace(offset=self.offset + start * self.strides[axis], shape=shape)

    def broadcast(self, shape: Shape) -> "View":
        if shape == self.shape:
            return self
        if np.broadcast_shapes(self.shape, shape) != shape:
            raise ValueError(f"cannot broadcast {list(self.shape)} to {list(shape)}")
        strides = [0 if size == 1 else s for size, s in zip(self.shape, self.strides, strict=True)]
        return self._replace(shape=shape, strides=(*[0] * (len(shape) - len(strides)), *strides))


Operand = View | np.generic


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
    """The ufunc "add", "maximum" or "minimum" along the axes on which `out` has only size one."""

    out: View
    args: tuple[View]

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(a for a, size in enumerate(self.args[0].shape) if size != self.out.shape[a])


@dataclass(frozen=True, eq=False)
class Matmul(Instruction):
    """Three views of one dtype and one rank, two or more, with the same leading sizes."""

    out: View
    args: tuple[View, View]


@dataclass(frozen=True, eq=False)
class Call(Instruction):
    """Anything else. `bind(xp, out, *args)`, given real arrays, returns what to call each step.

    `out` may be read as well as written. A call without one is a check and is never dropped.
    """

    bind: Callable[..., Callable[[], object]]

    @property
    def reads(self) -> list[View]:
        return super().reads + self.writes


@dataclass
class Tape:
    instructions: list[Instruction]

    def buffers(self) -> Iterator[Buffer]:
        views = (view for i in self.instructions for view in (*i.reads, *i.writes))
        return iter(dict.fromkeys(view.buffer for view in views))


def collapse(views: Sequence[View]) -> list[View]:
    """Views of one shape with as few axes as possible, in the memory order of the first."""
    shape: list[int] = []
    strides: list[list[int]] = []
    for axis in views[0].order:
        size, steps = views[0].shape[axis], [view.strides[axis] for view in views]
        if size == 1:
            continue
        if shape and strides[-1] == [step * size for step in steps]:
            shape[-1], strides[-1] = shape[-1] * size, steps
        else:
            shape.append(size)
            strides.append(steps)
    if not shape:
        shape, strides = [1], [[view.dtype.itemsize for view in views]]
    return [
        view._replace(shape=tuple(shape), strides=tuple(steps[position] for steps in strides))
        for position, view in enumerate(views)
    ]
