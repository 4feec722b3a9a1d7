"""Finds the operands that a tape has masked so that few of their elements are left.

The gradient of a maximum keeps one element of many, and so does a one-hot row. Both compare an
array with a few repeated values. This is only a guess at speed: any values give the right result.
"""

from math import prod

import numpy as np

from feedline.executor.tape.ir import Buffer, Gather, Instruction, Map, Operand, View
from feedline.executor.tape.sizes import generic

_MIN_REPEATS = 12  # a skipping product does a fifth as much in a cycle as a dense one


class Masks:
    def __init__(self) -> None:
        self._sparse: set[Buffer] = set()
        self._repeats: dict[Buffer, float] = {}  # of the source's elements, in a gathered array

    def is_sparse(self, operand: Operand) -> bool:
        return isinstance(operand, View) and operand.buffer in self._sparse

    def follow(self, step: Instruction) -> None:
        """Call it for each instruction in turn."""
        is_sparse = self._leaves_few(step)
        for out in step.writes:
            self._sparse.discard(out.buffer)
            self._repeats.pop(out.buffer, None)
            if is_sparse and out.is_whole:
                self._sparse.add(out.buffer)
            if isinstance(step, Gather):
                self._repeats[out.buffer] = generic(out.size) / _distinct(step.args[0])

    def _leaves_few(self, step: Instruction) -> bool:
        if isinstance(step, Gather):
            return self.is_sparse(step.args[0])
        if not isinstance(step, Map):
            return False
        sparse = list(map(self.is_sparse, step.args))
        match step.name:
            case "equal" if len(step.reads) == 2:
                repeats = [count for view in step.reads if (count := self._repeated(view)) > 1]
                return min(repeats, default=0) >= _MIN_REPEATS
            case "multiply" | "logical_and" | "bitwise_and" | "copy" | "negative":
                return any(sparse)
            case "divide":
                return sparse[0]
            case "where":
                otherwise = step.args[2]
                return any(sparse[:2]) and isinstance(otherwise, np.generic) and not otherwise
        return False

    def _repeated(self, view: View) -> float:
        return float(generic(view.size) / _distinct(view) * self._repeats.get(view.buffer, 1))


def _distinct(view: View) -> int:
    pairs = zip(view.shape, view.strides, strict=True)
    return max(prod(generic(size) for size, stride in pairs if generic(stride)), 1)
