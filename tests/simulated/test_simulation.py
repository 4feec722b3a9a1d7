"""The checker has to catch what a GPU would get wrong, and to refuse what CuPy would refuse."""

import numpy as np
import pytest

from tests.simulated import signatures
from tests.simulated.modules import CONTENTS, MODULES, simulate

cupy, cupyx = MODULES["cupy"], MODULES["cupyx"]
needs_real_cupy = pytest.mark.skipif(not signatures.REAL, reason="CuPy is not installed")


@pytest.fixture
def machine():
    with simulate() as machine:
        yield machine


def stream():
    return cupy.cuda.Stream(non_blocking=True)


def only_violation(machine):
    (violation,) = machine.drain()
    return violation


def test_values_views_and_dtypes_are_numpys(machine):
    host = np.arange(24, dtype="float32").reshape(2, 3, 4)
    x = cupy.asarray(host)
    x[1, 2] += 1
    host[1, 2] += 1
    picked = cupy.where(x > 3, 2 * x, -x).transpose(2, 0, 1)[::2] @ cupy.ones((3, 2), "float32")
    expected = np.where(host > 3, 2 * host, -host).transpose(2, 0, 1)[::2] @ np.ones((3, 2), "f")
    np.testing.assert_array_equal(picked.get(), expected, strict=True)
    assert isinstance(x.sum(), cupy.ndarray) and x[0, 0, 1].data.ptr == x.data.ptr + 4
    assert np.isnan(cupy.empty(3).get()).all()
    assert not machine.drain()


@pytest.mark.parametrize("second", [lambda x: x + 1, lambda x: x[2:].fill(0)])
def test_use_on_another_stream_races_until_it_waits(machine, second):
    a, b = stream(), stream()
    with a:
        safe = cupy.ones(4)
        b.wait_event(a.record())
        unsafe = cupy.ones(4)
    with b:
        second(safe)
        assert not machine.violations
        second(unsafe)
    assert only_violation(machine).count("test_simulation.py") == 2


def test_a_write_must_follow_reads(machine):
    x = cupy.asarray([1.0], blocking=True)
    with stream():
        x + 1
    x.fill(0)
    assert "after the read by add" in only_violation(machine)


def test_a_plain_stream_is_ordered_with_the_null_stream(machine):
    x = cupy.ones(2)
    with cupy.cuda.Stream():
        x += 1
    assert x.tolist() == [2, 2] and not machine.drain()


def test_a_dropped_block_is_reused_while_another_stream_reads_it(machine):
    copy, compute = stream(), stream()
    with copy:
        batch = cupy.ones(4)
    compute.wait_event(copy.record())
    with compute:
        batch.sum()
    del batch
    with copy:
        cupy.zeros(4)
    assert "race" in only_violation(machine)


def test_an_array_belongs_to_its_device(machine):
    x = cupy.asarray([1.0], blocking=True)
    with cupy.cuda.Device(1):
        x + 1
    assert "array of device 0" in only_violation(machine)


@pytest.mark.parametrize("fault", ["rewritten", "dropped", "pageable"])
def test_an_uploads_source_is_pinned_and_left_alone(machine, fault):
    host = np.zeros(4) if fault == "pageable" else cupyx.empty_pinned(4)
    cupy.empty(4).set(host)
    if fault == "rewritten":
        host[0] = 5
    if fault == "dropped":
        del host
    assert fault in only_violation(machine)


def test_an_asynchronous_fetch_is_poison_until_awaited(machine):
    host = cupy.ones(2).get(out=cupyx.empty_pinned(2), blocking=False)
    event = cupy.cuda.get_current_stream().record()
    assert np.isnan(host).all() and not event.done
    event.synchronize()
    assert host.tolist() == [1, 1] and event.done


def test_hidden_costs_are_logged(machine):
    x = cupy.ones((2, 3, 3))
    with machine.recording() as views:
        cupy.broadcast_to(x.reshape(6, 3).T[1], (4, 6))
    with machine.recording() as log:
        float(x[0, 0, 0]), x[x > 0], x[[0, 1]]
    with machine.recording() as product:
        cupy.matmul(x.swapaxes(1, 2), x, out=x)
    assert not views
    assert (len(log.of("sync")), len(log.of("upload")), len(product.of("allocation"))) == (2, 1, 2)


@pytest.mark.parametrize(
    "misuse",
    [
        np.asarray,
        lambda x: x + np.ones(3),
        lambda x: cupy.add(x, x, where=x > 0),
        lambda x: cupy.maximum.reduce(x),
        lambda x: cupy.add.at(x.astype("int8"), [0], 1),
        lambda x: cupy.take(x, [0], mode="clip"),
        lambda x: x.argsort(kind="stable"),
        pytest.param(lambda x: x.sum(initial=0), marks=needs_real_cupy),
    ],
)
def test_what_cupy_lacks_is_refused(machine, misuse):
    with pytest.raises((TypeError, AttributeError, NotImplementedError)):
        misuse(cupy.ones(3, "float32"))


@needs_real_cupy
def test_every_name_is_in_the_real_cupy():
    paths = [f"{module}.{name}" for module, names in CONTENTS.items() for name in names]
    paths += [f"cupy.ndarray.{name}" for name in vars(cupy.ndarray) if not name.startswith("_")]
    assert all(signatures.real_object(path) is not None for path in paths if "newaxis" not in path)
    for path in ("ndarray.set", "cuda.Device.__init__", "cuda.Stream.wait_event", "matmul"):
        assert signatures.real_signature(f"cupy.{path}")
