"""What only the real CuPy can show. `make test-cupy-quick` runs these and few others."""

import sys

import numpy as np
import pytest

from feedline import fluid
from tests.commands import ROOT, run
from tests.simulated.fixtures import use_standin

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not use_standin(), reason="see make test-cupy")]

ON_THE_SECOND_DEVICE = """
import numpy as np
import feedline
from feedline import fluid
L, place = fluid.layers, fluid.CUDAPlace(1)
reader = L.py_reader(2, [[-1, 2]], ["float32"])
total = L.scale(L.read_file(reader), 2.0)
reader.decorate_tensor_provider(lambda: [[np.ones((3, 2), "float32")]] * 4)
executor = fluid.Executor(place)
for _ in reader.epoch():
    assert executor.run(fetch_list=[total])[0].sum() == 12
assert len(list(feedline.prefetch_to_device([np.ones(2)] * 3, place))) == 3
from tests.standin import driver
print(driver.contexts, driver.machine.drain())
"""


def test_a_process_opens_a_context_only_on_its_place():
    assert run(sys.executable, "-c", ON_THE_SECOND_DEVICE, cwd=ROOT).strip() == "{1} []"


def test_a_thread_that_has_a_device_gets_it_back(cuda):
    import cupy

    cupy.cuda.Device(0).use()
    fluid.Executor(fluid.CUDAPlace(1)).run(fetch_list=[fluid.layers.zeros([1], "float32")])
    assert cupy.cuda.Device().id == 0


@pytest.mark.parametrize("waits", [True, False])
def test_the_checker_sees_a_race_between_cupys_own_kernels(cuda, waits):
    import cupy

    from tests.standin.driver import machine

    writer, reader = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    with writer:
        values = cupy.full(64, 2, "float32")
        values[32:] *= 2
        written = writer.record()
    if waits:
        reader.wait_event(written)
    with reader:
        assert (values[32:] * 2).get().tolist() == [8] * 32
    found = machine.drain()
    machine.violations.clear()
    assert ["race" in each for each in found] == [True] * (0 if waits else len(found) or 1)


def test_running_out_of_memory_says_what_was_needed_and_keeps_the_state(cuda):
    import cupy

    x = fluid.data("x", [None, 1])
    loss = fluid.layers.mean(fluid.layers.fc(fluid.layers.fc(x, 4096), 1))
    fluid.optimizer.SGD(0.01).minimize(loss)
    executor, pool = fluid.Executor(fluid.CUDAPlace(0)), cupy.get_default_memory_pool()
    executor.run(fluid.default_startup_program())

    def step(rows):
        executor.run(feed={"x": np.ones((rows, 1), "float32")}, fetch_list=[loss])

    def weights():
        parameters = fluid.default_main_program().all_parameters()
        return [np.array(fluid.global_scope().find_var(p.name)).tolist() for p in parameters]

    for rows in (2, 2, 3, 3):
        step(rows)
    before = weights()
    pool.set_limit(pool.used_bytes() + (8 << 20))
    try:
        with pytest.raises(MemoryError, match=r"needs \d+ MiB .* on CUDAPlace\(0\)(.|\n)*Fix"):
            step(1000)
        assert weights() == before
        step(2)
    finally:
        pool.set_limit(0)
    assert weights() != before
