import gc
import signal
import threading
import weakref

import numpy as np
import pytest

from feedline.executor.cuda import pinned
from feedline.executor.opening import open_source
from feedline.reader.engine.errors import EOFException
from feedline.reader.feeding import FeedReader, Slot
from feedline.reader.telemetry import timeline
from tests.executor.cuda.support import Consumer, numbered_reader, numbered_samples, open_devices

both_modes = pytest.mark.parametrize("double", [True, False], ids=["double", "on_demand"])


def started(cuda, source, ids=(0,), **options):
    reader = numbered_reader(source, **options)
    consumer = Consumer(reader, open_devices(cuda, *ids))
    reader.start()
    return reader, consumer


def staging_threads():
    return [thread for thread in threading.enumerate() if "staging" in thread.name]


@both_modes
@pytest.mark.parametrize("count", [0, 1, 9])
def test_every_batch_arrives_and_then_eof_repeats(cuda, double, count):
    reader, consumer = started(cuda, lambda: numbered_samples(count), use_double_buffer=double)
    consumer.run()
    consumer.run()
    reader.reset()
    reader.start()
    consumer.run()
    assert consumer.numbers() == [*range(count)] * 2


@both_modes
def test_batches_that_grow_and_a_short_last_one(cuda, double):
    rows = [4, 4, 400, 7, 900, 4, 4, 1]
    source = lambda: numbered_samples(len(rows), rows.__getitem__)  # noqa: E731
    _, consumer = started(cuda, source, use_double_buffer=double)
    consumer.run()
    assert [len(total) for _, total in consumer.seen] == rows
    assert consumer.numbers() == list(range(len(rows)))


@both_modes
def test_lod_batches_on_two_devices(cuda, double):
    lengths = [(2, 1), (0, 0), (5, 300), (1, 1)]
    slots = [Slot("words", (-1, 1), "int64", lod_level=1)]
    reader = FeedReader(slots, 2, name="words", use_double_buffer=double)
    reader.set_sample_lists(lambda: ([([n] * n,) for n in batch] for batch in lengths))
    devices = open_devices(cuda, 0, 1)
    source = open_source(reader, devices)
    reader.start()
    for expected in (lengths[:2], lengths[2:]):
        for device, batch, (a, b) in zip(devices, source.take(), expected, strict=True):
            assert batch.arrays[0].device.id == device.id
            assert batch.lods == [((0, a, a + b),)]
            assert device.download(batch.arrays[0]).ravel().tolist() == [a] * a + [b] * b
            assert batch.host[0].ravel().tolist() == [a] * a + [b] * b
        source.release()


@both_modes
@pytest.mark.parametrize("ids", [(0, 1), (0, 0), (1, 0, 1)])
def test_batches_are_dealt_in_order_and_the_tail_is_kept_or_reported(cuda, double, ids):
    reader, consumer = started(cuda, lambda: numbered_samples(7), ids, use_double_buffer=double)
    with pytest.warns(UserWarning, match="dropped the last 1 batch"):
        consumer.run()
    reader.reset()
    reader.drop_last = False
    reader.start()
    consumer.run()
    assert consumer.numbers() == [*range(6), *range(7)]
    assert [total.device.id for _, total in consumer.seen] == [*(ids * 4)[:6], *(ids * 4)[:7]]


@pytest.mark.parametrize("seed", range(4))
def test_programs_with_different_places_share_one_epoch(cuda, seed):
    reader = numbered_reader(lambda: numbered_samples(90), drop_last=False)
    seen, rng = [], np.random.default_rng(seed)
    lists = [(0,), (1,), (0, 1), (1, 0, 0)]
    consumers = [Consumer(reader, open_devices(cuda, *ids), seen) for ids in lists]
    reader.start()
    with pytest.raises(EOFException):
        while True:
            consumers[rng.integers(len(lists))].step()
    assert consumers[0].numbers() == list(range(90))


def test_reset_at_any_time_starts_the_next_epoch_whole(cuda):
    reader, consumer = started(cuda, lambda: numbered_samples(6))
    expected = []
    for steps in [*range(7)] * 5:
        for _ in range(steps):
            consumer.step()
        expected += range(steps)
        reader.reset()
        reader.start()
    reader.reset()
    assert consumer.numbers() == expected
    with pytest.raises(RuntimeError, match=r"start\(\)"):
        consumer.step()


def test_an_error_comes_behind_the_good_batches(cuda):
    def failing():
        yield from numbered_samples(3)
        raise KeyError("bad record")

    _, consumer = started(cuda, failing)
    for _ in range(2):
        with pytest.raises(KeyError, match="bad record") as raised:
            consumer.run()
    assert "failing" in [entry.name for entry in raised.traceback]
    assert consumer.numbers() == [0, 1, 2]


def test_a_failed_upload_reaches_the_step(cuda, monkeypatch):
    def out_of_memory(*args):
        raise MemoryError("out of device memory")

    monkeypatch.setattr(open_devices(cuda, 0)[0].xp, "empty", out_of_memory)
    _, consumer = started(cuda, lambda: numbered_samples(3))
    with pytest.raises(MemoryError):
        consumer.step()


@pytest.mark.parametrize("stop", [TimeoutError, KeyboardInterrupt])
def test_a_stall_within_a_round_can_be_interrupted_and_loses_nothing(cuda, stop):
    go_on = threading.Event()

    def stalling():
        for number, batch in enumerate(numbered_samples(6)):
            if number == 3:
                go_on.wait(20)
            yield batch

    reader, consumer = started(cuda, stalling, (0, 1))
    consumer.step()
    if stop is TimeoutError:
        reader.timeout = 0.2
    with pytest.raises(stop, match="in stalling" if stop is TimeoutError else None):
        if stop is KeyboardInterrupt:
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        consumer.step()
    reader.timeout = None
    go_on.set()
    consumer.run()
    assert consumer.numbers() == list(range(6))


def test_the_position_counts_steps_and_not_uploads(cuda):
    class Resumable:
        def __init__(self):
            self.batches, self.taken = numbered_samples(9), 0

        def __iter__(self):
            return self

        def __next__(self):
            self.taken += 1
            return next(self.batches)

        def get_state(self):
            return {"taken": self.taken}

    reader, consumer = started(cuda, Resumable)
    consumer.step()
    assert reader.epoch.wait_for_total(4, timeout=20)
    assert reader.get_state() == {"taken": 1}


def test_dropping_the_reader_ends_the_staging_thread(cuda):
    before = staging_threads()
    gc.disable()
    try:
        reader, consumer = started(cuda, lambda: numbered_samples(100))
        consumer.step()
        (thread,) = set(staging_threads()) - set(before)
        gone = weakref.ref(reader)
        del reader, consumer
        thread.join(20)
        assert gone() is None and not thread.is_alive()
    finally:
        gc.enable()


@both_modes
def test_a_sample_is_copied_once_before_its_upload(cuda, double, monkeypatch):
    monkeypatch.setattr(pinned, "pinned_copy", lambda array: pytest.fail("a second host copy"))
    _, consumer = started(cuda, lambda: numbered_samples(20), use_double_buffer=double)
    consumer.run()
    assert consumer.numbers() == list(range(20))


def test_batches_beyond_the_pinned_budget_still_arrive(cuda, monkeypatch):
    monkeypatch.setattr(pinned, "BUDGET_BYTES", 1024)
    reader, consumer = started(cuda, lambda: numbered_samples(30), capacity=16)
    consumer.run()
    assert consumer.numbers() == list(range(30))
    assert 0 < reader.pool.owned_bytes <= 1024


def test_uploads_appear_on_the_timeline(cuda, monkeypatch):
    monkeypatch.setattr(timeline, "active", timeline.Timeline(keep_spans=True))
    started(cuda, lambda: numbered_samples(3))[1].run()
    threads = [span.thread for span in timeline.active.spans if span.kind == "upload"]
    assert threads == ["feedline staging of 'numbered'"] * 3
