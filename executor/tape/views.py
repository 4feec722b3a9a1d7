"""Buffers and strided views of them. Nothing here leaves a guard, unless it says so."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from feedline.executor.tape.sizes import Int, generic, key, same

Shape = tuple[Int, ...]


@dataclass(eq=False)
class Buffer:
    """A temporary in the arena, or C-contiguous memory that outlives the run.

    That is a constant, kept in `array`, or the parameter at `position`, which each run is given:
    an input, state, a table or an output. A parameter that is written overlaps no other.
    """

    nbytes: Int
    array: Any = None
    position: int | None = None
    stable: bool = False  # state that this tape only reads, and that seldom changes

    @property
    def is_temporary(self) -> bool:
        return self.array is None and self.position is None


class View(NamedTuple):
    """Two views are equal if they are so whatever the symbols are."""

    buffer: Buffer
    offset: Int  # in bytes, like the strides, which may be zero or negative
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
        """All of an existing C-contiguous array, as a constant."""
        return cls.new(array.shape, array.dtype)._replace(buffer=Buffer(array.nbytes, array))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, View) and self[0] is other[0] and same(self[1:], other[1:])

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(key(self[:]))

    @property
    def size(self) -> Int:
        return math.prod(self.shape)

    @property
    def order(self) -> list[int]:
        """The axes from outermost to innermost in memory."""
        return sorted(range(len(self.shape)), key=lambda axis: -abs(generic(self.strides[axis])))

    def is_dense(self, order: Sequence[int] | None = None) -> bool:
        """Whether the elements follow each other with no gap: in C order, or in `order`."""
        stride = self.dtype.itemsize
        for axis in reversed(range(len(self.shape)) if order is None else order):
            if not same(self.shape[axis], 1) and not same(self.strides[axis], stride):
                return False
            stride *= self.shape[axis]
        return True

    @property
    def is_whole(self) -> bool:
        """Whether the view reaches each element of its buffer exactly once."""
        fills = same(self.size * self.dtype.itemsize, self.buffer.nbytes)
        return fills and self.is_dense(self.order)

    @property
    def extent(self) -> tuple[Int, Int]:
        """The first byte that the view may touch, and one past the last, unless it is empty."""
        low, high = self.offset, self.offset + self.dtype.itemsize
        for size, stride in zip(self.shape, self.strides, strict=True):
            if generic(stride) < 0:
                low += (size - 1) * stride
            else:
                high += (size - 1) * stride
        return low, high

    def may_overlap(self, other: "View") -> bool:
        """False only if the two lie apart whatever the symbols are."""
        if self.buffer is not other.buffer:
            return False
        (low, high), (other_low, other_high) = self.extent, other.extent
        gaps = other_low - high, low - other_high
        return not any(isinstance(gap, int) and gap >= 0 for gap in gaps)

    def same_layout(self, other: "View") -> bool:
        """Whether equal indices fall at equal offsets in the two buffers."""
        if self.dtype != other.dtype or not same(self[1:3], other[1:3]):
            return False
        return all(
            same(ours, theirs) or same(size, 1)
            for size, ours, theirs in zip(self.shape, self.strides, other.strides, strict=True)
        )

    def part(self, axis: int, start: Int, stop: Int) -> "View":
        shape = (*self.shape[:axis], stop - start, *self.shape[axis + 1 :])
        return self._replace(offset=self.offset + start * self.strides[axis], shape=shape)

    def broadcast(self, shape: Shape) -> "View":
        """Guards that sizes agree, where they are not the same polynomial."""
        if same(shape, self.shape):
            return self
        extra = len(shape) - len(self.shape)
        strides = [0] * extra
        for size, stride, wanted in zip(self.shape, self.strides, shape[extra:], strict=False):
            if not same(size, 1) and size == wanted:
                strides.append(stride)
            elif size == 1:
                strides.append(0)
        if extra < 0 or len(strides) != len(shape):
            raise ValueError(f"cannot broadcast {list(self.shape)} to {list(shape)}")
        return self._replace(shape=tuple(shape), strides=tuple(strides))


def collapse(views: Sequence[View]) -> list[View]:
    """Views of one shape with as few axes as possible, in the memory order of the first."""
    shape: list[Int] = []
    strides: list[list[Int]] = []
    for axis in views[0].order:
        size, steps = views[0].shape[axis], [view.strides[axis] for view in views]
        if same(size, 1):
            continue
        if shape and same(strides[-1], [step * size for step in steps]):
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
