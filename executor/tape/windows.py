"""Convolution and pooling as instructions, for a device that has kernels of its own for them.

Images are NCHW views. A result that is an image is dense, with its channels innermost in memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from feedline.executor.tape.ir import Instruction, View
from feedline.executor.tape.sizes import same
from feedline.program.ops.image.lowering import Convolving
from feedline.program.ops.image.pooling import Pooling

CHANNELS_LAST = (0, 2, 3, 1)
DTYPES = (np.float32, np.float64)


@dataclass(frozen=True, eq=False)
class Conv(Instruction):
    """out = work.expand(machine, *args)."""

    out: View
    args: tuple[View, View]
    work: Convolving


@dataclass(frozen=True, eq=False)
class Pool(Instruction):
    """out = work.expand(machine, *args)."""

    out: View
    args: tuple[View, ...]
    work: Pooling


def instruction_for(work: Convolving | Pooling, views: Sequence[View]) -> type[Instruction] | None:
    """None where the expansion serves better: pooling is not worth a change of layout."""
    image = views[-1]
    if image.dtype not in DTYPES:
        return None
    if isinstance(work, Convolving):
        return Conv
    return Pool if same(image.strides[1], image.dtype.itemsize) else None
