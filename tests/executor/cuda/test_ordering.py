"""The double buffer overlaps, and needs each of its waits, records and syncs."""

import ast
import inspect
import threading

import numpy as np
import pytest

from feedline.executor.cuda import device as device_module
from feedline.executor.cuda import prefetch as prefetch_module
from feedline.executor.cuda.device import CudaDevice
from feedline.executor.cuda.prefetch import prefetch_to_device
from feedline.executor.cuda.staging import double_buffer, source, thread
from feedline.executor.opening import open_source
from feedline.executor.places import CUDAPlace
from tests.executor.cuda.support import Consumer, numbered_reader, numbered_samples, open_devices
from tests.simulated.machine import Site
from tests.simulated.modules import simulate

ORDERING = {"wait_event", "record", "synchronize"}
ORDERING |= {"acquire", "give_away", "mark_consumed", "finish_upload", "finish_uploads"}


def ordering_lines(*owners):
    for owner in owners:
        lines, first = inspect.getsourcelines(owner)
        text = "".join(lines)
        tree = ast.parse(f"if 1:\n{text}" if text[0] == " " else f"\n{text}")
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and getattr(node.func, "attr", None) in ORDERING:
                site = Site(inspect.getsourcefile(owner), max(first, 1) + node.lineno - 2)
                yield pytest.param(site, id=lines[node.lineno - 2].strip())


def leave_kernels_pending(device):
    """Blocks go back to the compute stream's pool while its kernels still use them."""
    with device.active():
        [device.xp.zeros(8) for _ in range(8)]


def train(machine):
    """Epochs with no fetch, since any wait by the host could hide a missing one."""
    (device,) = open_devices(machine, 0)
    device.pinned_pool.budget_bytes = 0  # each batch's pinned copy is then freed, not recycled
    reader = numbered_reader(lambda: numbered_samples(24))
    consumer = Consumer(reader, [device])
    leave_kernels_pending(device)
    reader.start()
    for _ in range(12):
        consumer.step()
    reader.reset()


def prefetch(machine):
    for batch in prefetch_to_device(np.arange(24.0).reshape(8, 3), CUDAPlace(0)):
        batch.sum()


def exchange(machine):
    first, second = open_devices(machine, 0, 1)
    mine, theirs = first.upload(np.zeros(4)), second.upload(np.ones(4))
    first.write(mine, theirs, second)
    with second.active():
        theirs += 1
    for number in range(4):
        first.upload(np.full(4, number))


def violations_without(sites):
    with simulate() as machine, pytest.MonkeyPatch.context() as patch:
        patch.setattr(device_module, "IN_FLIGHT_BYTES", 0)
        machine.omitted.update(sites)
        train(machine)
        prefetch(machine)
        exchange(machine)
        return machine.drain()


def test_with_nothing_removed_there_is_no_race():
    assert violations_without([]) == []


OWNERS = double_buffer, source, thread, prefetch_module, CudaDevice._copy_across, CudaDevice._hold


@pytest.mark.parametrize("site", list(ordering_lines(*OWNERS)))
def test_removing_any_one_is_caught(site):
    assert violations_without([site])


def test_the_next_upload_is_not_ordered_after_this_step(cuda):
    """Not even when its batch is so late that the step has been issued and released."""
    allowed = threading.Semaphore(2)

    def late():
        for batch in numbered_samples(10):
            allowed.acquire(timeout=20)
            yield batch

    reader = numbered_reader(late)
    consumer = Consumer(reader, open_devices(cuda, 0))
    reader.start()
    with cuda.recording() as log:
        consumer.step()
        for _ in range(9):
            consumer.step()
            allowed.release()
    steps, uploads = log.of("launch"), log.of("upload")[::2]
    assert len(steps) == len(uploads) == 10
    for k in range(1, 9):
        assert steps[k].follows(uploads[k]) and not uploads[k + 1].follows(steps[k])
        assert uploads[k + 1].follows(steps[k - 1])


def test_prefetch_uploads_beside_the_step(cuda):
    (device,) = open_devices(cuda, 0)
    with cuda.recording() as log:
        for k, batch in enumerate(prefetch_to_device(np.ones((10, 3)), device.place)):
            cuda.wait_until(lambda k=k: len(log.of("upload")) >= min(k + 2, 10))
            batch.sum()
    steps, uploads = log.of("launch"), log.of("upload")
    assert len(steps) == len(uploads) == 10
    for k in range(9):
        assert steps[k].follows(uploads[k]) and not uploads[k + 1].follows(steps[k])
    assert not log.of("sync", thread=threading.get_ident())


@pytest.mark.parametrize("double", [True, False])
def test_a_step_never_makes_its_thread_wait(cuda, double):
    reader = numbered_reader(lambda: numbered_samples(20), use_double_buffer=double)
    consumer = Consumer(reader, open_devices(cuda, 0))
    reader.start()
    with cuda.recording() as log:
        consumer.run()
        reader.reset()
    assert len(log.of("upload")) == 40
    assert not log.of("sync", thread=threading.get_ident())


def test_steady_staging_allocates_nothing(cuda):
    reader = numbered_reader(lambda: numbered_samples(200))
    source = open_source(reader, open_devices(cuda, 0))
    reader.start()
    with cuda.recording() as log:
        for _ in range(200):
            source.take()
            source.release()
    assert len(log.of("allocation")) == 4  # two fields in two slots
    assert len(log.of("pinned_allocation")) <= 2 * (reader.capacity + 6)
