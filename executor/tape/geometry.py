"""NumPy's ways to take a view, for sizes that may be known only at run time.

These leave a guard wherever NumPy's answer depends on a size.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from feedline.executor.tape.sizes import Int, Size, at_most, same
from feedline.executor.tape.views import Shape, View


def as_size(value: Any) -> Int:
    return value if type(value) is Size else operator.index(value)


def as_shape(shape: Any) -> Shape:
    return tuple(map(as_size, shape)) if np.iterable(shape) else (as_size(shape),)


def broadcast_shapes(*shapes: Shape) -> Shape:
    joined = [*max([(), *shapes], key=len)]
    for shape in shapes:
        for axis, size in enumerate(shape, len(joined) - len(shape)):
            known = joined[axis]
            if same(size, known) or same(size, 1):
                continue
            if same(known, 1) or (size != known and known == 1):
                joined[axis] = size
            elif size != known and size != 1:
                raise ValueError(f"cannot broadcast {' with '.join(str(list(s)) for s in shapes)}")
    return tuple(joined)


def transposed(view: View, axes: Sequence[int]) -> View:
    order = normalize_axis_tuple(tuple(axes), len(view.shape))
    if len(order) != len(view.shape):
        raise ValueError(f"axes {list(axes)} do not match an array of shape {list(view.shape)}")
    return _with_axes(view, order)


def squeezed(view: View, axis: Any) -> View:
    rank = len(view.shape)
    ones = [a for a in range(rank) if view.shape[a] == 1] if axis is None else axis
    dropped = normalize_axis_tuple(ones, rank)
    if any(view.shape[a] != 1 for a in dropped):
        raise ValueError(f"cannot squeeze axis {axis} of {list(view.shape)}")
    return _with_axes(view, [a for a in range(rank) if a not in dropped])


def _with_axes(view: View, axes: Sequence[int]) -> View:
    shape, strides = (tuple([sizes[a] for a in axes]) for sizes in (view.shape, view.strides))
    return View(view.buffer, view.offset, shape, strides, view.dtype)


def with_new_axes(view: View, at: int, sizes: Shape) -> View:
    """The view repeated along axes that are inserted before axis `at`."""
    at = normalize_axis_index(at, len(view.shape) + 1)
    return view._replace(
        shape=(*view.shape[:at], *sizes, *view.shape[at:]),
        strides=(*view.strides[:at], *[0] * len(sizes), *view.strides[at:]),
    )


def completed(shape: Shape, old: Shape) -> Shape:
    """`shape` with its -1 worked out. It must hold as many elements as `old`."""
    total, known = math.prod(old), [size for size in shape if not same(size, -1)]
    if len(known) == len(shape) - 1 and not same(math.prod(known), 0):
        shape = tuple(total // math.prod(known) if same(size, -1) else size for size in shape)
    if math.prod(shape) != total or any(type(size) is int and size < 0 for size in shape):
        raise ValueError(f"cannot reshape an array of shape {list(old)} into {list(shape)}")
    return shape


def reshaped(view: View, shape: Shape) -> View | None:
    """The same elements under a complete `shape`, or None if that takes a copy."""
    if same(shape, view.shape):
        return view
    if view.is_dense():
        return view._replace(shape=shape, strides=View.new(shape, view.dtype).strides)
    runs: list[tuple[Int, Int]] = []  # evenly spaced elements: how many, and their stride
    for size, stride in zip(view.shape, view.strides, strict=True):
        if runs and same(runs[-1][1], stride * size):
            runs[-1] = runs[-1][0] * size, stride
        elif not same(size, 1):
            runs.append((size, stride))
    strides, taken = [], 1
    for size in reversed(shape):
        strides.append(runs[-1][1] * taken if runs else 0)
        taken *= size
        if runs and same(taken, runs[-1][0]):
            runs.pop()
            taken = 1
    return None if runs else view._replace(shape=shape, strides=tuple(reversed(strides)))


def indexed(view: View, parts: Sequence[Any]) -> View:
    """Basic indexing. `parts` holds ints, slices and None, and covers every axis."""
    offset, shape, strides = view.offset, [], []
    axes = zip(view.shape, view.strides, strict=True)
    for part in parts:
        size, stride = (1, 0) if part is None else next(axes)
        if part is None or isinstance(part, slice):
            start, length, step = _span(part or slice(None), size)
            shape.append(length)
            strides.append(stride * step)
        else:
            start = _from_start(as_size(part), size)
            if not (at_most(0, start) and at_most(start + 1, size)):
                raise IndexError(f"index {part} is out of bounds for an axis of size {size}")
        offset += start * stride
    return View(view.buffer, offset, tuple(shape), tuple(strides), view.dtype)


def _from_start(position: Int, size: Int) -> Int:
    return position if at_most(0, position) else position + size


def _span(part: slice, size: Int) -> tuple[Int, Int, int]:
    """A slice's first position, its length and its step."""
    step = 1 if part.step is None else operator.index(part.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def clamped(bound: Any, default: Int) -> Int:
        if bound is None:
            return default
        position = _from_start(as_size(bound), size)
        return low if not at_most(low, position) else position if at_most(position, high) else high

    first, last = (low, high) if step > 0 else (high, low)
    start, stop = clamped(part.start, first), clamped(part.stop, last)
    reach = stop - start if step > 0 else start - stop
    if not (same(reach, size) or at_most(0, reach)):
        return 0, 0, step
    return start, (reach + abs(step) - 1) // abs(step), step
