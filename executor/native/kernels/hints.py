"""What the rest of a tape says about an operand. Only speed depends on it."""

from collections.abc import Sequence, Set
from typing import NamedTuple

import numpy as np

from feedline.executor.native.kernels.hoisting import is_same_in_every_row, sizes_of
from feedline.executor.native.sparse.masks import Masks
from feedline.executor.tape.ir import Buffer, Instruction, Map, View, flattened


class Hints(NamedTuple):
    lasting: Set[Buffer]
    rectified: Set[Buffer]

    def lasts(self, view: View) -> bool:
        """Whether it stays the same for many runs, so that work on it can be done once."""
        return view.buffer in self.lasting and all(map(is_same_in_every_row, sizes_of(view)))

    def is_rectified(self, view: View) -> bool:
        """Whether it has the zeros of a ReLU."""
        return view.buffer in self.rectified


class _ReluMasks(Masks):
    def _leaves_few(self, step: Instruction) -> bool:
        if isinstance(step, Map) and step.name in ("maximum", "greater"):
            return isinstance(step.args[1], np.generic) and not step.args[1]
        return super()._leaves_few(step)


def rectified_buffers(instructions: Sequence[Instruction]) -> set[Buffer]:
    masks, found = _ReluMasks(), set[Buffer]()
    for step in flattened(instructions):
        masks.follow(step)
        found.update(view.buffer for view in step.writes if masks.is_sparse(view))
    return found
