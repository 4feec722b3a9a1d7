import numpy as np
import pytest

from feedline.executor.native.launch import Out, RunTime, kernel
from feedline.executor.native.llvm.compiler import assembly
from feedline.executor.native.llvm.target import AVX2, AVX512, NEON, emulated
from feedline.executor.tape.ir import View
from tests.executor.native.support import run_alone


@kernel
def squared_norms(f, out, x, rows, length):
    lanes = f.target.lanes(x.dtype)
    first = f.chunks((rows + 3) // 4) * 4
    for row in f.range(first, f.min(first + 4, rows)):
        total = f.variable(f.constant(0, x.dtype, lanes))
        for at in f.range(0, length, lanes):
            part = (x + row * length + at).load(lanes, f.mask(length - at, lanes))
            total.value = f.fma(part, part, total.value)
        out[row] = f.across(total.value, lambda a, b: a + b)


def norms_of(x, length):
    out = np.zeros(len(x), x.dtype)
    return out, squared_norms(Out(View.of(out)), View.of(x), RunTime(len(x)), length)


@pytest.mark.parametrize("target", [AVX512, AVX2, NEON], ids=lambda target: target.name)
@pytest.mark.parametrize("length", [3, 37, RunTime(37)])
def test_a_kernel_runs_with_any_vector_width(target, length):
    x = np.random.default_rng(0).random((9, getattr(length, "size", length)), np.float32)
    out, launch = norms_of(x, length)
    run_alone(launch, emulated(target))
    np.testing.assert_allclose(out, (x * x).sum(1), 1e-6)


@pytest.mark.parametrize(("target", "register"), [(AVX512, "zmm"), (AVX2, "ymm"), (NEON, ".4s")])
def test_a_kernel_uses_the_targets_widest_registers(target, register):
    _, launch = norms_of(np.zeros((2, 64), np.float32), 64)
    assert register in assembly(launch.source(target), target)
