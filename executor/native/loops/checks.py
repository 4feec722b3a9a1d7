"""Looks for a bad index natively. Python is needed only to word the error."""

from dataclasses import replace
from typing import Any

import numpy as np

from feedline.executor.native.launch import KernelBuilder, RunTime, kernel
from feedline.executor.native.llvm.values import Int, Pointer
from feedline.executor.tape.ir import Check, Instruction, collapse


def native_check(check: Check) -> Instruction:
    indices, size, ignored = check.args
    if indices.dtype.kind not in "iu":
        return check
    (flat,) = collapse([indices])
    axes = [(RunTime(n), RunTime(step)) for n, step in zip(flat.shape, flat.strides, strict=True)]
    launch = _in_range(flat, axes, RunTime(size), ignored, label=check.label)
    return replace(launch, explain=check)


@kernel
def _in_range(f: KernelBuilder, start: Pointer, axes: Any, size: Int, ignored: Int | None) -> None:
    def visit(place: Pointer, axes: Any) -> None:
        if axes:
            (length, stride), *inner = axes
            for position in f.range(length):
                visit(place + position * stride, inner)
            return
        index = place.view(start.dtype).load().astype(np.int64)
        is_bad = (index < 0) | (index >= size)
        with f.when(is_bad if ignored is None else is_bad & index.differs(ignored)):
            f.fail(0, index, size)

    f.chunks(1)
    visit(start.view(np.uint8), axes)
