import itertools
import threading
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest

from feedline.executor.cuda.prefetch import prefetch_to_device
from feedline.executor.places import CPUPlace, CUDAPlace
from feedline.reader.engine.errors import EOFException
from tests.executor.cuda.support import open_devices

GPU = CUDAPlace(0)
Pair = namedtuple("Pair", "image label")


class Counter:
    """A resumable iterator over [0, 0], [1, 1], ..."""

    def __init__(self):
        self.next = 0

    def __iter__(self):
        return self

    def __next__(self):
        self.next += 1
        return np.full(2, self.next - 1)

    def get_state(self):
        return {"next": self.next}

    def set_state(self, state):
        self.next = state["next"]


class Recipe:
    def __iter__(self):
        return Counter()


def test_nests_keep_their_shape_and_other_leaves_pass_through(cuda):
    image, names = np.arange(12, dtype=">f4").reshape(3, 4).T, np.array(["a", "b"])
    batch = {"pair": Pair(image, np.array(7)), "rest": [names, "path", 3, None, np.zeros((0, 2))]}
    (got,) = prefetch_to_device([batch], GPU)
    assert got["pair"].image.tolist() == image.tolist() and got["pair"].label.get().shape == ()
    assert got["rest"][0] is names and got["rest"][1:4] == ["path", 3, None]
    assert got["rest"][4].get().shape == (0, 2)


@pytest.mark.parametrize("pinned", [False, True])
def test_cpu_tensors_are_uploaded_too(cuda, pinned, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.Tensor, "is_pinned", lambda _: pinned)
    (got,) = prefetch_to_device([torch.arange(3)], GPU)
    assert got.get().tolist() == [0, 1, 2]


def test_kept_batches_stay_valid_though_the_source_reuses_its_array(cuda):
    def reusing():
        array = np.empty(5)
        for number in range(12):
            array.fill(number)
            yield array

    assert [batch.tolist() for batch in list(prefetch_to_device(reusing(), GPU))] == [
        [number] * 5 for number in range(12)
    ]


@pytest.mark.parametrize(
    "name", [lambda s: s, lambda s: s.ptr, lambda s: SimpleNamespace(cuda_stream=s.ptr)]
)
def test_batches_may_be_dropped_under_kernels_queued_on_the_named_stream(cuda, name):
    (device,) = open_devices(cuda, cuda.device_count - 1)
    totals = []
    for batch in prefetch_to_device(
        np.arange(20.0)[:, None], device.place, stream=name(device.stream)
    ):
        with device.active():
            totals.append(batch.sum())
    assert [device.download(total) for total in totals] == list(range(20))


def test_a_stream_chosen_with_use_stays_current(cuda):
    import cupy

    stream = cupy.cuda.Stream(non_blocking=True).use()
    try:
        totals = [batch.sum() for batch in prefetch_to_device(np.arange(6.0)[:, None], GPU)]
        assert cupy.cuda.get_current_stream() is stream
        assert [total.item() for total in totals] == list(range(6))
    finally:
        cupy.cuda.Stream.null.use()


def test_dlpack_orders_the_importers_stream_after_the_upload(cuda):
    import cupy

    stream, totals = cupy.cuda.Stream(non_blocking=True), []
    kept = []  # DLPack orders nothing when an array is released
    for batch in prefetch_to_device(np.arange(6.0)[:, None], GPU):
        kept.append(batch)
        batch.__dlpack__(stream=stream.ptr)
        with stream:
            totals.append(batch.sum())
    stream.synchronize()
    assert [total.item() for total in totals] == list(range(6))


def test_the_recipe_for_jax_holds_on_any_device(cuda):
    """DLPack orders the importer after the current device's stream, so the recipe chooses it."""
    import cupy

    (device,) = open_devices(cuda, 1)
    with cupy.cuda.Device(1):
        stream = cupy.cuda.Stream(non_blocking=True)
        for number, batch in enumerate(prefetch_to_device(np.arange(6.0)[:, None], device.place)):
            batch.__dlpack__(stream=stream.ptr)
            with stream:
                assert batch.copy().item() == number


@pytest.mark.parametrize("place", [GPU, CPUPlace()])
def test_state_follows_the_batches_yielded(cuda, place):
    batches = prefetch_to_device(Recipe(), place)
    assert batches.get_state() == {"next": 0}
    next(batches), next(batches)
    state = batches.get_state()
    resumed = prefetch_to_device(Counter(), place)
    resumed.set_state(state)
    next(batches)
    batches.set_state(state)
    assert next(resumed).tolist() == next(batches).tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="before the first batch"):
        resumed.set_state(state)
    with pytest.raises(TypeError, match="does not know its position"):
        prefetch_to_device([1], place).get_state()


def test_an_error_comes_behind_the_good_batches(cuda):
    batches = prefetch_to_device((np.full(1, 6 // n) for n in (2, 1, 0)), GPU)
    assert [next(batches).item(), next(batches).item()] == [3, 6]
    with pytest.raises(ZeroDivisionError):
        next(batches)


def test_a_readers_end_inside_the_source_is_not_the_end_of_the_loop():
    def source():
        yield 1
        raise EOFException

    with pytest.raises(EOFException):
        list(prefetch_to_device(source(), CPUPlace()))


def test_leaving_the_loop_closes_the_source(cuda):
    closed = threading.Event()

    def endless():
        try:
            yield from map(np.atleast_1d, itertools.count())
        finally:
            closed.set()

    for _ in prefetch_to_device(endless(), GPU):
        break
    assert closed.wait(20)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([], "cuda:0"), {}, "CUDAPlace"),
        ((Recipe, GPU), {}, "Call it first"),
        (([], CPUPlace()), {"stream": 0}, "no streams"),
        (([], GPU), {"stream": "default"}, "CuPy or torch stream"),
        (([], GPU), {"stream": 2}, "per-thread"),
    ],
)
def test_bad_arguments_are_refused_at_once(cuda, arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        prefetch_to_device(*arguments, **options)
