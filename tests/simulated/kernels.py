"""Runs CUDA source that has no barriers and no shared memory, built for the host by g++."""

import ctypes
import functools
import hashlib
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from feedline.executor.tape.ir import NotTraceable
from tests.simulated.arrays import ndarray
from tests.simulated.machine import current
from tests.simulated.signatures import like
from tests.simulated.streams import CUDARuntimeError, current_timeline

COMPILER = shutil.which("g++")
CACHE = Path(__file__).parents[2] / "build" / "simulated-kernels"
MAX_PARAMETER_BYTES = 4096

PRELUDE = """
#include <math.h>
#define __global__
#define __device__
#define __forceinline__ inline
struct Extent { unsigned x; };
static thread_local Extent gridDim, blockDim, blockIdx, threadIdx;
template <class T> static T atomicAdd(T* at, T more) { T old = *at; *at += more; return old; }
template <class T> static T atomicCAS(T* at, T was, T now) {
  T old = *at;
  if (old == was) *at = now;
  return old;
}
#define __longlong_as_double(bits) __builtin_bit_cast(double, (long long)(bits))
#define __int_as_float(bits) __builtin_bit_cast(float, (int)(bits))
"""
# Threads run last to first, so a kernel that counts on any order among them goes wrong.
LAUNCHER = """
extern "C" void launch_{name}(unsigned grid, unsigned block, long long* words) {{
  gridDim.x = grid, blockDim.x = block;
  for (blockIdx.x = grid; blockIdx.x--;)
    for (threadIdx.x = block; threadIdx.x--;) {name}({arguments});
}}
"""


def parameters_by_kernel(code):
    found = re.findall(r'extern "C" __global__ void (\w+)\(([^)]*)\)', code)
    return {name: [word.strip() for word in text.split(",")] for name, text in found}


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def compile_to(target, source, *options):
    """Other processes may be doing the same, so the file appears whole."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        built, code = Path(folder, "built"), Path(folder, "code")
        code.write_text(source)  # g++ precompiles no header from a pipe
        command = [COMPILER, *options, "-std=c++17", "-w", "-fPIC", "-o", built, code]
        subprocess.run(command, check=True)
        built.replace(target)


def prelude():
    """A precompiled header, since parsing math.h would be most of the time for each kernel."""
    header = CACHE / f"{digest(PRELUDE)}.h"
    if not (compiled := header.with_suffix(".h.gch")).exists():
        compile_to(compiled, PRELUDE, "-xc++-header")
    return header


@functools.cache
def build(code):
    source = code
    for name, parameters in parameters_by_kernel(code).items():
        types = [p.rpartition("*")[0] + "*" if "*" in p else "long long" for p in parameters]
        arguments = ", ".join(f"({kind})words[{i}]" for i, kind in enumerate(types))
        source += LAUNCHER.format(name=name, arguments=arguments)
    library = CACHE / f"{digest(PRELUDE + source)}.so"
    if not library.exists():
        compile_to(library, source, "-xc++", "-shared", "-pipe", "-include", prelude())
    return ctypes.CDLL(library)


@like("cupy.RawKernel")
class RawKernel:
    """Takes ints and arrays. One passed as a pointer to const is read; any other is written."""

    def __init__(self, code, name):
        self.code, self.name = code, name
        self._parameters = parameters_by_kernel(code)[name]
        self._launch = getattr(build(code), f"launch_{name}")

    def __call__(self, grid, block, args):
        (blocks,), (threads,) = grid, block
        if not (
            0 < blocks < 2**31 and 0 < threads <= 1024 and len(args) * 8 <= MAX_PARAMETER_BYTES
        ):
            raise CUDARuntimeError("cudaErrorInvalidValue: the launch is outside CUDA's limits")
        reads, writes = [], []
        for parameter, array in zip(self._parameters, args, strict=True):
            if not isinstance(array, ndarray if "*" in parameter else int):
                raise TypeError(f"{parameter} was given a {type(array).__name__}")
            if "*" in parameter:
                (reads if parameter.startswith("const") else writes).append(array._block)
        current().issue("launch", self.name, current_timeline(), reads, writes)
        words = [arg.data.ptr if isinstance(arg, ndarray) else arg for arg in args]
        self._launch(blocks, threads, (ctypes.c_longlong * len(args))(*words))


@like("cupy.RawModule")
class RawModule:
    def __init__(self, *, code, options=()):
        if COMPILER is None:
            raise NotTraceable("the simulated device needs g++ to run generated kernels")
        self.code, self.options = code, options
        current().modules.append(self)

    def get_function(self, name):
        return RawKernel(self.code, name)
