import numpy as np
import pytest

from feedline.executor.cpu.device import HOST
from feedline.executor.opening import open_device
from feedline.executor.tape.ir import NotTraceable
from feedline.executor.tape.memory import Layout
from feedline.executor.tape.recorder import Recorder
from tests.executor.tape.kernels import check_against_numpy, random_kernel


def record(kernel, shape=(64, 64)):
    recorder = Recorder(HOST)
    x, out = (recorder.input(np.zeros(shape, "float32")) for _ in range(2))
    out[...] = kernel(recorder.xp, x)
    return recorder.tape().instructions


def test_a_replay_equals_numpy_for_random_kernels(monkeypatch):
    monkeypatch.setenv("FEEDLINE_CPU_BACKEND", "numpy")
    for seed in range(300):
        check_against_numpy(random_kernel(seed), HOST)


def test_long_random_kernels_replay_on_every_place(place):
    for seed in range(4):
        check_against_numpy(random_kernel(seed, steps=40), open_device(place))


def test_unused_results_and_final_copies_cost_nothing():
    def kernel(xp, x):
        xp.exp(x).sum()
        return x.T.T * 2

    assert [step.name for step in record(kernel)] == ["multiply"]


def test_a_chain_of_temporaries_shares_one_buffer():
    steps = record(lambda xp, x: xp.exp(xp.tanh(x * 2 + 1) - 3) / 4)
    assert Layout(steps).fit(()).nbytes == 64 * 64 * 4


def test_results_keep_a_memory_order_that_a_kernel_chose():
    recorder = Recorder(HOST)
    plain, chosen = recorder.xp.zeros((2, 3, 4)), recorder.xp.zeros((4, 3, 2)).T
    assert (plain + chosen).strides == chosen.strides


@pytest.mark.parametrize(
    "kernel",
    [
        lambda xp, x: x * float(x.sum()),
        lambda xp, x: x if x.max() > 0 else -x,
        lambda xp, x: x[x > 0],
        lambda xp, x: xp.unique(x),
        lambda xp, x: np.asarray(x),
    ],
)
def test_work_that_depends_on_values_is_not_recorded(kernel):
    with pytest.raises(NotTraceable):
        record(kernel)
