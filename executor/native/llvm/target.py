"""The CPU that code is written for."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

_X86, _ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"


class Target(NamedTuple):
    name: str
    vector_bytes: int
    registers: int  # vector registers
    triple: str
    cpu: str
    features: str

    @property
    def smallest_masked(self) -> int:
        """The bytes in the narrowest element for which there are masked loads and stores."""
        return {64: 1, 32: 4}.get(self.vector_bytes, self.vector_bytes)

    def lanes(self, dtype: Any = np.float32) -> int:
        return self.vector_bytes // int(np.dtype(dtype).itemsize)


# For compiling only. `host` and `emulated` give targets whose code runs here.
AVX512 = Target("AVX-512", 64, 32, _X86, "skylake-avx512", "")
AVX2 = Target("AVX2", 32, 16, _X86, "haswell", "")
NEON = Target("NEON", 16, 32, _ARM, "neoverse-n1", "")


@cache
def host() -> Target:
    import llvmlite.binding as llvm

    triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot list them on every system; the CPU's name implies them
        features = llvm.FeatureMap()
    if not triple.startswith("x86_64"):
        like = NEON
    elif all(features.get(f"avx512{part}") for part in ("f", "vl", "bw", "dq")):
        like = AVX512
    else:
        like = AVX2 if features.get("avx2") else AVX2._replace(name="SSE", vector_bytes=16)
    return like._replace(triple=triple, cpu=cpu, features=features.flatten())


def emulated(other: Target) -> Target:
    """Code with another CPU's vectors and tiles, which LLVM fits to this one's registers."""
    return host()._replace(
        name=other.name, vector_bytes=other.vector_bytes, registers=other.registers
    )
