"""Restates prod, argmax and argmin as reductions, which fuse."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from feedline.executor.tape.ir import Call, Instruction, Loop, Map, Reduce, View

_EXTREMES = {"argmax": "maximum", "argmin": "minimum"}
_MAX_LENGTH = 1 << 20  # of the axis, whose positions become a constant


def expand_folds(instructions: Sequence[Instruction]) -> Iterator[Instruction]:
    for step in instructions:
        if isinstance(step, Loop):
            yield replace(step, body=list(expand_folds(step.body)))
        elif isinstance(step, Call) and step.name in _EXTREMES and _has_fixed_length(*step.args):
            parts = _first_extreme(_EXTREMES[step.name], step.writes[0], *step.args)
            yield from (replace(part, label=step.label) for part in parts)
        elif isinstance(step, Call) and step.name == "prod":
            yield Reduce("multiply", step.writes[0], step.args[:1], label=step.label)
        else:
            yield step


def _has_fixed_length(x: View, axis: int) -> bool:
    return isinstance(length := x.shape[axis], int) and 1 < length <= _MAX_LENGTH


def _first_extreme(name: str, out: View, x: View, axis: int) -> Iterator[Instruction]:
    """The lowest position that holds the extreme. If there is a NaN, that is the extreme."""
    best, first = (View.new(out.shape, dtype, x.order) for dtype in (x.dtype, np.int32))
    equal, is_nan, found = (View.new(x.shape, bool, x.order) for _ in range(3))
    candidates, length = View.new(x.shape, np.int32, x.order), x.shape[axis]
    trailing = [1] * (len(x.shape) - axis - 1)
    positions = View.of(np.arange(length, dtype=np.int32).reshape(length, *trailing))
    yield Reduce(name, best, (x,))
    yield Map("equal", equal, (x, best.broadcast(x.shape)))
    yield Map("not_equal", is_nan, (x, x))
    yield Map("logical_or", found, (equal, is_nan))
    yield Map("where", candidates, (found, positions.broadcast(x.shape), np.int32(length)))
    yield Reduce("minimum", first, (candidates,))
    yield Map("copy", out, (first,))
