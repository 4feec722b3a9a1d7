"""What one step of a whole Fluid program costs on the device, once it is under way."""

import threading

import numpy as np
import pytest

from benchmarks import gpu
from feedline import fluid
from tests.executor.cuda.support import compile_with_nvrtc, needs_compiler

pytestmark = needs_compiler


def training(name, place, batch_size, batches=6):
    """A function that runs one step of a program, fed by a reader that it starts."""
    main, startup, reader, loss = gpu.fluid_program(name, train=name != "softmax")
    samples = gpu.digit_samples(batch_size * batches)
    reader.decorate_paddle_reader(lambda: (samples[i::batches] for i in range(batches)))
    executor, scope = fluid.Executor(place), fluid.Scope()
    executor.run(startup, scope=scope)
    reader.start()
    return lambda fetch: executor.run(main, fetch_list=[loss] * fetch, scope=scope)


@pytest.mark.parametrize(("name", "launches"), [("softmax", 6), ("mlp", 21), ("lenet", 32)])
def test_a_step_allocates_and_waits_only_for_a_fetch(cuda, name, launches):
    step, caller = training(name, fluid.CUDAPlace(0), 64), threading.get_ident()
    for fetch in (True, False, False):
        step(fetch)
    with cuda.recording() as fetched:
        step(True)
    with cuda.recording() as quiet:
        step(False)
    for log, syncs in ((fetched, 1), (quiet, 0)):
        assert len(log.of("allocation")) == syncs  # the fetch
        assert not log.of("upload", "pinned_allocation", thread=caller)
        assert len(log.of("sync", thread=caller)) == len(log.of("download")) == syncs
    assert len(fetched.of("launch", "copy")) <= launches
    compile_with_nvrtc(cuda)


def test_a_step_allocates_only_its_fetch_on_any_device(cuda):
    step = training("mlp", fluid.CUDAPlace(0), 4, batches=8)
    for fetch in (True, False) * 3:
        step(fetch)
    for fetch in (True, False):
        with cuda.allocations() as sizes:
            step(fetch)
        assert len(sizes) == fetch


def test_fused_training_follows_the_plain_kernels(cuda, monkeypatch):
    def losses():
        step = training("lenet", fluid.CUDAPlace(0), 4)
        return [step(True)[0] for _ in range(6)]

    fused = losses()
    monkeypatch.setenv("FEEDLINE_EAGER", "1")
    np.testing.assert_allclose(fused, losses(), rtol=1e-3)
