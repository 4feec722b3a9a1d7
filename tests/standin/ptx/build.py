"""Compiles C into libraries that are kept between runs, and calls translated kernels."""

import ctypes
import functools
import hashlib
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tests.standin.ptx.module import translate

CACHE = Path(__file__).parents[3] / "build" / "standin" / "libraries"
OPTIONS = ["-xc", "-w", "-shared", "-fPIC", "-fwrapv", "-ffp-contract=off", "-fno-strict-aliasing"]


@functools.cache
def build(source):
    library = CACHE / f"{hashlib.sha256(source.encode()).hexdigest()[:24]}.so"
    if not library.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            built = Path(folder, "kernels.so")
            command = ["gcc", *OPTIONS, "-o", built, "-", "-lm"]
            subprocess.run(command, input=source, text=True, check=True)
            built.replace(library)
    return ctypes.PyDLL(library)


def build_ptx(ptx):
    """The library, and for each of its loads and stores whether it writes."""
    source, writes = translate(ptx)
    return build(source), np.array(writes, bool)


class Kernel:
    def __init__(self, module, name):
        library, self._writes = module
        self.name, self._launch = name, getattr(library, f"launch_{name}")
        words = ctypes.c_uint64 * len(self._writes)
        self._lowest, self._highest = (
            np.frombuffer(words.in_dll(library, end), np.uint64) for end in ("lowest", "highest")
        )

    def run(self, extents, parameters):
        """The ranges that it touched, as (start, end, whether written)."""
        self._highest[:] = 0
        self._launch((ctypes.c_uint32 * 6)(*extents), ctypes.c_void_p(parameters))
        used = self._highest.nonzero()
        columns = (each[used].tolist() for each in (self._lowest, self._highest, self._writes))
        return set(zip(*columns, strict=True))
