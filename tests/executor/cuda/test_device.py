import sys

import numpy as np
import pytest

from feedline.executor.cuda.runtime import device_count, require_devices
from feedline.executor.opening import open_device
from feedline.executor.places import CUDAPlace
from tests.executor.cuda.support import open_devices
from tests.simulated.modules import simulate


def test_without_cupy_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert device_count() == 0
    with pytest.raises(RuntimeError, match=r"pip install 'feedline\[cuda12\]'"):
        open_device(CUDAPlace(0))


def test_without_a_driver_the_error_says_so():
    pytest.importorskip("cupy")
    if device_count():
        pytest.skip("this machine has a GPU")
    with pytest.raises(RuntimeError, match=r"Fix: .*nvidia-smi"):
        require_devices()


@pytest.mark.parametrize(("count", "message"), [(0, "does not hide it"), (2, "numbered 0 to 1")])
def test_a_missing_device_never_falls_back(count, message):
    with simulate(count), pytest.raises(RuntimeError, match=message):
        open_device(CUDAPlace(2))


@pytest.mark.parametrize("shape", [(), (0, 3), (4, 5)])
def test_an_uploads_source_may_be_rewritten_at_once(cuda, shape):
    (device,) = open_devices(cuda, 0)
    host = np.random.default_rng(0).random(shape).T
    expected, array = host.copy(), device.upload(host)
    host[...] = 0
    fetched = device.download(array.T)
    assert array.flags.c_contiguous and fetched.flags.c_contiguous
    np.testing.assert_array_equal(fetched, expected.T, strict=True)


def test_upload_does_not_wait(cuda):
    (device,) = open_devices(cuda, 0)
    with cuda.recording() as log:
        for number in range(50):
            device.upload(np.full(1000, number))
    assert len(log.of("upload")) == 50 and not log.of("sync")


@pytest.mark.parametrize("ids", [(0, 0), (0, 1), (1, 0)])
def test_write_is_in_order_with_both_devices(cuda, ids):
    device, owner = open_devices(cuda, *ids)
    target, source = device.upload(np.zeros((2, 3))), owner.upload(np.arange(6.0).reshape(3, 2))
    device.write(target, source.T, owner)
    with owner.active():
        source.fill(-1)
    assert device.download(target).tolist() == [[0, 2, 4], [1, 3, 5]]


def test_a_users_array_may_be_rewritten_once_adopted(cuda):
    (device,) = open_devices(cuda, cuda.device_count - 1)
    theirs = device.xp.arange(4)
    ours = device.adopt(theirs[::2]), device.adopt(theirs)
    theirs.fill(0)
    assert [device.download(array).tolist() for array in ours] == [[0, 2], [0, 1, 2, 3]]


def test_uniform_draws_afresh(cuda):
    (device,) = open_devices(cuda, cuda.device_count - 1)
    out, draws = device.upload(np.zeros(4000, "float32")), []
    for _ in range(2):
        device.uniform(out)
        draws.append(device.download(out))
    assert np.min(draws) >= 0 and np.max(draws) < 1 and abs(np.mean(draws) - 0.5) < 0.03
    assert abs(np.corrcoef(draws)[0, 1]) < 0.1
