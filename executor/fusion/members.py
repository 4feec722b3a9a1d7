"""An instruction seen as a loop: its shape, and which memory each iteration touches."""

from collections.abc import Sequence
from itertools import groupby
from math import prod
from typing import Any, NamedTuple

from feedline.executor.tape.ir import Gather, Instruction, Reduce, Scatter
from feedline.executor.tape.sizes import Int, exact_quotient, key, same, terms
from feedline.executor.tape.views import Shape, View, collapse


class Access(NamedTuple):
    view: View
    writes: bool
    # Two loops with equal walks touch the same one element in their nth iterations. None where
    # an iteration touches elements that others touch too.
    walk: Any = None


class Member:
    """`out` and the views in `args` have the loop's `shape`, which has as few axes as it can.

    A reduction's `out` has strides of zero along the axes that it reduces. So has a view that is
    gathered from or scattered to, along the indexed axis.
    """

    def __init__(self, instruction: Instruction) -> None:
        self.instruction = instruction
        out, args = instruction.writes[0], list(instruction.args)
        lead, shared = out, None
        if isinstance(instruction, Reduce):
            lead, shared = args[0], 0
            out = _stretched(out, instruction.axes, lead.shape)
        elif isinstance(instruction, Scatter):
            values, shared = args[0], 0
            lead = values if values.is_dense(values.order) else View.new(values.shape, out.dtype)
            out = _stretched(out, [instruction.axis], args[0].shape)
        elif isinstance(instruction, Gather):
            args[0], shared = _stretched(args[0], [instruction.axis], out.shape), 1
        _, *views = collapse([lead, out, *(arg for arg in args if isinstance(arg, View))])
        originals = [instruction.writes[0], *(a for a in instruction.args if isinstance(a, View))]
        self.accesses = [
            Access(original, position == 0, None if position == shared else walk(view))
            for position, (original, view) in enumerate(zip(originals, views, strict=True))
        ]
        self.out = views.pop(0)
        self.args = [views.pop(0) if isinstance(arg, View) else arg for arg in args]
        self.shape: Shape = self.out.shape

    @property
    def pattern(self) -> Any:
        """Equal for members that merge the same iterations; None if this one merges none."""
        if isinstance(self.instruction, Reduce):
            runs = groupby(zip(self.shape, self.out.strides, strict=True), lambda a: same(a[1], 0))
            return key([(merged, prod(size for size, _ in run)) for merged, run in runs])
        return "scatter" if isinstance(self.instruction, Scatter) else None


def _stretched(view: View, axes: Sequence[int], shape: Shape) -> View:
    strides = (0 if axis in axes else stride for axis, stride in enumerate(view.strides))
    return view._replace(shape=shape, strides=tuple(strides))


def walk(view: View) -> Any:
    """A key for the elements that a view gives in C order, however its axes are split."""
    axes: list[tuple[Int, Int]] = []
    for size, stride in zip(view.shape, view.strides, strict=True):
        if axes and same(axes[-1][1], size * stride):
            axes[-1] = axes[-1][0] * size, stride
        elif not same(size, 1):
            axes.append((size, stride))
    return view.buffer, view.dtype, key((view.offset, axes))


def refined(first: Shape, second: Shape) -> Shape | None:
    """The shape that splitting some axes makes of both, if there is one."""
    if same(first, second):
        return first
    ours, theirs = ([size for size in shape if not same(size, 1)] for shape in (first, second))
    common = []
    while ours and theirs:
        if (rest := exact_quotient(ours[-1], theirs[-1])) is None:
            ours, theirs = theirs, ours
            if (rest := exact_quotient(ours[-1], theirs[-1])) is None:
                return None
        common.append(theirs.pop())
        ours[-1:] = [] if same(rest, 1) else [rest]
    return None if ours or theirs else tuple(reversed(common))


def split(view: View, shape: Shape) -> View:
    """The view in a shape that refines its own."""
    if same(view.shape, shape):
        return view
    sizes, steps, strides, covered = list(view.shape), list(view.strides), [], 1
    for size in reversed(shape):
        strides.append(steps[-1] * covered)
        if same(covered := covered * size, sizes[-1]):
            del sizes[-1], steps[-1]
            covered = 1
    return view._replace(shape=shape, strides=tuple(reversed(strides)))


def may_overlap(first: View, second: View) -> bool:
    """Also tells apart views that interleave, such as two ranges of a matrix's columns."""
    if first.buffer is second.buffer and same(first.offset, second.offset):
        return True
    if not first.may_overlap(second):
        return False
    for size, stride in zip(first.shape, first.strides, strict=True):
        if not isinstance(size, int) and same(stride, first.dtype.itemsize):
            if (a := _in_runs(first, size)) and (b := _in_runs(second, size)):
                return may_overlap(a, b)
            break
    for period in {abs(stride) for stride in first.strides if isinstance(stride, int)} - {0}:
        ours, theirs = _span(first, period), _span(second, period)
        if ours and theirs and ours[1] <= (theirs[0] - ours[0]) % period <= period - theirs[1]:
            return False
    return True


def _in_runs(view: View, run: Int) -> View | None:
    """With each `run` adjacent elements as one, if it touches them only so: a batch innermost."""
    axes = zip(view.shape, view.strides, strict=True)
    others = [axis for axis in axes if not same(axis, (run, view.dtype.itemsize))]
    offset, *strides = (exact_quotient(n, run) for n in (view.offset, *(s for _, s in others)))
    if len(others) != len(view.shape) - 1 or any(n is None for n in (offset, *strides)):
        return None
    return view._replace(offset=offset, shape=tuple(n for n, _ in others), strides=tuple(strides))


def _span(view: View, period: int) -> tuple[int, int] | None:
    """The start and the length of what a view touches, modulo `period`."""
    if any(symbols and factor % period for symbols, factor in terms(view.offset)):
        return None
    start = sum(factor for symbols, factor in terms(view.offset) if not symbols)
    length = view.dtype.itemsize
    for size, stride in zip(view.shape, view.strides, strict=True):
        if any(factor % period for _, factor in terms(stride)):
            if not isinstance(reach := (size - 1) * stride, int):
                return None
            start, length = start + min(reach, 0), length + abs(reach)
    return start, length
