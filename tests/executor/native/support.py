import ctypes
import mmap
from types import SimpleNamespace

import numpy as np

from feedline.executor.cpu.device import Host
from feedline.executor.native.launch import SCRATCH_BYTES
from feedline.executor.native.link import NativeTape
from feedline.executor.native.llvm.compiler import load
from feedline.executor.native.llvm.target import emulated, host
from feedline.executor.native.lowering import lower_products
from feedline.executor.tape.ir import Tape, View
from feedline.executor.tape.sizes import evaluate, peak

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


PAGE, POISON = mmap.PAGESIZE, 0xFF  # which makes floats NaN and indices negative
_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class GuardedMemory:
    """Places that each end at a page which may not be touched, and follow poison."""

    def __init__(self, sizes):
        ends = np.cumsum([(size // PAGE + 2) * PAGE for size in sizes], dtype=int) - PAGE
        self.block = np.frombuffer(mmap.mmap(-1, int(ends.max(initial=0)) + PAGE), np.uint8)
        self.block[:] = POISON
        self.starts = [int(end - size) for end, size in zip(ends, sizes, strict=True)]
        for end in ends.tolist():
            assert _protect(self.block.ctypes.data + end, PAGE, 0) == 0

    def check(self):
        for start in self.starts:
            assert (self.block[start // PAGE * PAGE : start] == POISON).all()


class GuardedTape(NativeTape):
    """Every parameter and temporary lies in guarded memory, and is new on each run."""

    def __call__(self, parameters, sizes):
        buffers = list(self._program.temporaries)
        needs = [max(evaluate(peak(buffer.nbytes), sizes), 0) for buffer in buffers]
        memory = GuardedMemory(needs + [getattr(array, "nbytes", 0) for array in parameters])
        offsets = dict(zip(buffers, memory.starts, strict=False))
        self._arena = SimpleNamespace(block=memory.block, bindings={})
        self._layout = SimpleNamespace(place=lambda arena, sizes: (memory.block, offsets))
        copies = list(parameters)
        for at, (array, start) in enumerate(
            zip(copies, memory.starts[len(buffers) :], strict=True)
        ):
            if array is not None:
                copies[at] = np.ndarray(array.shape, array.dtype, memory.block, start)
                copies[at][...] = array
        super().__call__(copies, sizes)
        memory.check()
        for array, copy in zip(parameters, copies, strict=True):
            if array is not None and array.tobytes() != copy.tobytes():
                array[...] = copy


class NativeHost(Host):
    """Links natively whatever the environment says, and keeps the last tape that it linked."""

    is_native = True

    def __init__(self, target=None, kind=GuardedTape):
        self.target, self.kind = target and emulated(target), kind

    def link(self, tape):
        steps = lower_products(tape.instructions, self.target or host())
        self.linked = self.kind(Tape(steps, tape.symbols), self.arena, self.target)
        return self.linked

    @property
    def steps(self):
        return list(self.linked._program.instructions.values())
