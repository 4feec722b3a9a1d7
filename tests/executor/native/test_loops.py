import numpy as np
import pytest

from feedline.executor.native.launch import Launch
from feedline.executor.native.link import NativeTape
from feedline.executor.native.llvm.compiler import compile_object
from feedline.executor.native.llvm.target import AVX2, AVX512, NEON
from feedline.executor.native.runtime import interpreter, sharing
from tests.executor.native.support import NativeHost
from tests.executor.tape.kernels import check_against_numpy, check_replay, random_kernel, record

TARGETS = pytest.mark.parametrize("target", [AVX512, AVX2, NEON], ids=lambda target: target.name)


def softmax(machine, x):
    e = machine.xp.exp(x - x.max(-1, keepdims=True))
    return [e / e.sum(-1, keepdims=True)]


def layer_norm(machine, x):
    centred = x - x.mean(1, keepdims=True)
    return [centred / machine.xp.sqrt((centred * centred).mean(1, keepdims=True) + 1)]


def totals(machine, x):
    return [x.mean(0), (x * x).mean(0), x.min(0), x.mean(), x.max(), (x > 0).sum(1)]


def strided(machine, x):
    return [x.T.copy(), x[::-1, ::-1] * (x > 0)]


def rows(machine, x):
    ids = (machine.xp.arange(x.shape[0]) * 7) % x.shape[0] // 2 - 1
    summed = machine.xp.zeros_like(x)
    machine.xp.add.at(summed, ids, x * 2)
    return [summed, x.take(ids, 0) + 1, x.reshape(-1).take(ids)]


KERNELS = softmax, layer_norm, totals, strided, rows


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@TARGETS
@pytest.mark.parametrize("kernel", KERNELS)
def test_one_link_serves_sizes_with_any_remainder(kernel, target):
    host = NativeHost(target)
    recording = record(host, kernel, normal(300, 500), varying=(0, 1))
    assert all(isinstance(step, Launch) for step in host.steps)
    for shape in [(2, 3), (3, 16), (7, 33), (65, 127), (301, 517), (3, 70_001), (40_003, 2)]:
        check_replay(recording, host, kernel, normal(*shape), tolerance=2e-5)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("shape", [(5, 3), (3001, 41), (999, 77)])
def test_constant_sizes_leave_remainders_too(kernel, shape):
    host, x = NativeHost(), normal(*shape)
    check_replay(record(host, kernel, x), host, kernel, x, tolerance=2e-5)


def test_a_run_with_no_rows_gives_empty_arrays_and_neutral_totals():
    def kernel(machine, x):
        return [x * 2, x.sum(0), x.sum(1), x.sum(), x.prod(0)]

    host = NativeHost()
    recording = record(host, kernel, normal(3000, 50), varying=(0,))
    check_replay(recording, host, kernel, normal(0, 50))
    check_replay(recording, host, kernel, normal(9, 50), tolerance=1e-5)


def test_nan_wins_every_maximum_and_minimum():
    def kernel(machine, x):
        return [x.max(0), x.max(1), x.min(0), x.min(1), x.max(), x.argmax(1), x.argmin(0)]

    host, x = NativeHost(), normal(40, 37)
    x = x.round()  # so that there are ties
    x[np.arange(0, 37, 3), np.arange(0, 37, 3)] = np.nan
    check_replay(record(host, kernel, x), host, kernel, x)
    assert all(isinstance(step, Launch) for step in host.steps)


@pytest.mark.parametrize("seed", range(8))
def test_random_kernels_that_alias_and_overwrite(seed):
    check_against_numpy(random_kernel(seed), NativeHost())


def test_results_take_the_memory_of_operands_that_have_died():
    def kernel(machine, x):
        for _ in range(3):
            x = x @ x
            first, second = x * 0.01, x * -0.02
            x = first @ second
        return [x]

    host, x = NativeHost(kind=NativeTape), normal(64, 64)
    check_replay(record(host, kernel, x), host, kernel, x, tolerance=1e-4)
    assert any(any(step.donors.values()) for step in host.steps)


@pytest.mark.parametrize("kernel", [softmax, layer_norm])
def test_the_passes_over_a_row_are_one_launch(kernel):
    record(host := NativeHost(), kernel, normal(300, 50), varying=(0,))
    assert len(host.steps) == 1


def test_arrays_of_different_sizes_share_a_kernel():
    def kernel(machine, *arrays):
        for x in arrays:
            x -= machine.xp.sqrt(x * x + 1) * 0.1
        return []

    record(host := NativeHost(), kernel, normal(30, 50), normal(7), normal(2000, 3, 101))
    assert len(host.steps) == 3
    assert len({step.source(AVX2) for step in host.steps}) == 1


@pytest.mark.parametrize("target", [AVX512, NEON], ids=lambda target: target.name)
def test_the_code_compiles_for_other_cpus(target):
    sources = [interpreter.source(target), sharing.helper_source(target)]
    for kernel in (softmax, rows):
        record(host := NativeHost(), kernel, normal(30, 50), varying=(0, 1))
        sources += [step.source(target) for step in host.steps]
    assert all(compile_object(source, target).startswith(b"\x7fELF") for source in sources)
