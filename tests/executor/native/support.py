import ctypes

import numpy as np

from feedline.executor.native.launch import SCRATCH_BYTES
from feedline.executor.native.llvm.compiler import load
from feedline.executor.native.llvm.target import host
from feedline.executor.tape.ir import View

KERNEL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
SCRATCH = np.empty(SCRATCH_BYTES + 4096, np.uint8)


def run_alone(launch, target=None):
    """Run a launch whose views are all `View.of` an array, last chunk first."""
    target = target or host()
    function = KERNEL(load(launch.source(target), target))
    words = np.array(
        [
            arg.buffer.array.ctypes.data + int(arg.offset) if isinstance(arg, View) else int(arg)
            for arg in launch.args
        ],
        np.int64,
    )
    start, scratch = words.ctypes.data, -(-SCRATCH.ctypes.data // 4096) * 4096
    for chunk in reversed(range(function(start, -1, scratch))):
        assert function(start, chunk, scratch) == 0
