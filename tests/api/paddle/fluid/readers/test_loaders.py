import itertools
import os
import signal
import time

import numpy as np
import psutil
import pytest

import feedline
from feedline import fluid
from feedline.reader.workers import idle
from tests.api.paddle.fluid.readers.programs import Echo, make_loader, numbers, values
from tests.leaks import eventually, no_leaks


@pytest.mark.parametrize("use_double_buffer", [True, False])
def test_batches_are_dealt_to_the_places_in_order(places, use_double_buffer):
    loader = make_loader(use_double_buffer=use_double_buffer, drop_last=False)
    kept = list(loader.set_batch_generator(numbers(7), places)())
    assert [values(step) for step in kept] == [[0, 1], [2, 3], [4, 5], [6]]
    assert [feed["x"]._place() for feed in kept[0]] == places


def test_a_dropped_tail_warns(places):
    loader = make_loader().set_batch_generator(numbers(3), places)
    with pytest.warns(UserWarning, match="last 1 batch of"):
        assert [values(step) for step in loader] == [[0, 1]]


@pytest.mark.parametrize("use_multiprocess", [False, True])
def test_large_batches_stay_valid_for_as_long_as_they_are_kept(places, use_multiprocess):
    def overwriting():
        scratch = np.empty((2, 80_000), "int64")
        for i in range(12):
            scratch[:] = i
            yield [scratch]

    loader = make_loader([None, 80_000], use_multiprocess=use_multiprocess)
    kept = list(itertools.islice(loader.set_batch_generator(overwriting, places[0]), 0, None, 3))
    assert [np.unique(np.array(feed["x"])).tolist() for (feed,) in kept] == [[0], [3], [6], [9]]


def test_sequences_keep_their_offsets_and_can_be_fed(places):
    main = fluid.Program()
    with fluid.program_guard(main, fluid.Program()):
        x = fluid.data("x", [None, 1], "float32", lod_level=1)
        doubled = fluid.layers.scale(x, 2.0)
        loader = fluid.io.PyReader(["x"], capacity=2)
    loader.decorate_sample_generator([([1, 2],), ([3],)], 2, places=places[0])
    (feed,) = loader
    (result,) = fluid.Executor(places[0]).run(main, feed, [doubled], return_numpy=False)
    assert (result.lod(), np.array(result).tolist()) == ([[0, 2, 3]], [[2], [4], [6]])


def test_a_source_error_comes_after_the_good_steps(places):
    loader = make_loader().set_batch_generator(lambda: ([[6 // i]] for i in (3, 2, 1, 0)), places)
    steps = iter(loader)
    assert values(next(steps)) == [2, 3]
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            next(steps)


def test_a_failed_upload_never_passes_for_the_end(cuda, monkeypatch):
    def out_of_memory(*args):
        raise MemoryError

    monkeypatch.setattr("cupy.empty", out_of_memory)
    steps = iter(make_loader().set_batch_generator(numbers(3), fluid.CUDAPlace(0)))
    for _ in range(2):
        with pytest.raises(MemoryError):
            next(steps)


def test_abandoned_loops_leave_nothing_behind(places):
    loader = make_loader().set_batch_generator(numbers(10**9), places)
    with no_leaks():
        iter(loader)
        for _ in range(100):
            assert values(next(iter(loader))) == [0, 1]


def test_dropping_a_running_loader_stops_it():
    with no_leaks():
        loader = make_loader().set_batch_generator(numbers(10**9), fluid.CPUPlace())
        assert [values(next(loader)), values(loader.next())] == [[0], [1]]
        del loader


def test_next_on_the_loader_goes_on_with_the_open_loop():
    loader = make_loader().set_batch_generator(numbers(3), fluid.CPUPlace())
    steps = iter(loader)
    assert [values(next(each)) for each in (steps, loader, steps)] == [[0], [1], [2]]


def test_a_batch_size_may_come_from_a_division():
    loader = make_loader().set_sample_generator([(0,), (1,)], 4 / 2, places=fluid.CPUPlace())
    assert [values(step) for step in loader] == [[0, 1]]


@pytest.mark.parametrize(
    ("shape", "lod_level", "sample", "collated"),
    [
        ([3], 0, [1, 2, 3], [2, 3]),
        ([1, 2, 2], 0, [1, 2, 3, 4], [2, 1, 2, 2]),
        ([1], 1, [1, 2, 3], [6, 1]),
        ([2, 3], 0, [1, 2, 3], [2, 3]),
    ],
)
def test_a_fixed_py_reader_shape_is_a_samples_or_a_batchs(shape, lod_level, sample, collated):
    reader = fluid.layers.py_reader(2, [shape], ["int64"], [lod_level])
    reader.decorate_paddle_reader([[(sample,)] * 2])
    x = fluid.layers.read_file(reader)
    reader.start()
    assert fluid.Executor().run(fetch_list=[x], return_numpy=False)[0].shape() == collated


def test_data_feeder_takes_any_collection_and_any_number_of_sequence_rows():
    inputs = {"words": fluid.data("words", [1], "int64", lod_level=1)}
    feeder = fluid.DataFeeder(inputs.values(), fluid.CPUPlace())
    assert (feeder.feed_shapes, feeder.feed_lod_level) == ([(1,)], [1])
    assert feeder.feed([([1, 2, 3],), ([4],)])["words"].lod() == [[0, 3, 4]]


def test_an_older_loop_cannot_take_from_or_end_a_newer_one():
    loader = make_loader().set_batch_generator(numbers(2), fluid.CPUPlace())
    older, newer = iter(loader), iter(loader)
    with pytest.raises(RuntimeError, match="one loop at a time"):
        next(older)
    del older
    assert [values(step) for step in newer] == [[0], [1]]


def test_misuse_is_explained():
    with pytest.raises(RuntimeError, match="no source"):
        iter(make_loader())
    with pytest.raises(ValueError, match=r"places=fluid.CPUPlace\(\)"):
        make_loader().set_batch_generator(numbers(1))
    with pytest.raises(RuntimeError, match=r"start\(\) is for loaders made with iterable=False"):
        make_loader().start()
    with pytest.raises(RuntimeError, match=r"Use start\(\) and reset\(\)"):
        iter(make_loader(iterable=False))
    with pytest.raises(TypeError, match="use its feed_list"):
        fluid.layers.read_file(make_loader())
    with pytest.raises(TypeError, match="feed_list must be a list"):
        fluid.io.PyReader(capacity=2)
    with pytest.raises(ValueError, match="2 shapes, 1 dtypes"):
        fluid.layers.py_reader(2, [[-1, 1], [-1, 1]], ["int64"])
    with pytest.raises(NotImplementedError, match=r"pop"):
        make_loader().queue.pop()


def test_closing_the_queue_ends_the_epoch_after_what_it_holds():
    echo = Echo(numbers(99), capacity=3)
    echo.reader.start()
    assert eventually(lambda: echo.reader.queue.size() == echo.reader.queue.capacity())
    echo.reader.queue.close()
    assert echo.rest() == [0, 1, 2]


def test_a_worker_process_runs_closures_with_fresh_randomness():
    offset = 5
    echo = Echo(lambda: [[[os.getpid(), offset, np.random.randint(2**60)]]], use_multiprocess=True)
    (pid, seen, first), (_, _, second) = echo.epoch(), echo.epoch()
    assert pid != os.getpid() and seen == offset and first != second


def test_a_workers_source_may_be_a_method_of_the_loaders_owner():
    class Data:
        def __init__(self):
            self.x = fluid.data("x", [None, 1], "int64")
            self.loader = fluid.io.DataLoader.from_generator([self.x], 2, use_multiprocess=True)
            self.loader.set_batch_generator(self.batches, fluid.CPUPlace())

        def batches(self):
            yield [[7]]

    assert [values(step) for step in Data().loader] == [[7]]


def test_a_workers_seeds_are_drawn_before_start_returns():
    echo = Echo(lambda: [[[np.random.randint(2**60)]]], use_multiprocess=True)
    runs = []
    for draws_after_start in (0, 1000):
        np.random.seed(0)
        echo.reader.start()
        np.random.random(draws_after_start)
        runs.append(echo.rest())
        echo.reader.reset()
    assert runs[0] == runs[1]


def test_a_worker_serves_the_next_epoch_with_its_new_source_and_then_leaves(monkeypatch):
    echo = Echo(lambda: [[[os.getpid(), 1]]], use_multiprocess=True)
    with no_leaks():
        monkeypatch.setattr(idle, "LINGER_SECONDS", 60)
        pid, _ = echo.epoch()
        echo.reader.decorate_tensor_provider(lambda: [[[os.getpid(), 2]]])
        assert echo.epoch() == [pid, 2]
        os.kill(pid, signal.SIGKILL)
        assert eventually(lambda: psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
        monkeypatch.setattr(idle, "LINGER_SECONDS", 0.01)
        assert echo.epoch()[0] != pid


def test_dropping_a_loader_ends_its_idle_worker(monkeypatch):
    monkeypatch.setattr(idle, "LINGER_SECONDS", 60)
    with no_leaks():
        loader = make_loader(use_multiprocess=True).set_batch_generator([[[1]]], fluid.CPUPlace())
        assert [values(step) for step in loader] == [[1]]
        del loader


def test_pipelines_loaders_and_queues_are_sources():
    queue = feedline.FIFOQueue(4, dtypes=["int64"])
    queue.enqueue_many([[0, 1, 2]])
    queue.close()
    sources = [
        feedline.Pipeline.range(3).batch(2).map(lambda x: {"x": x}),
        feedline.DataLoader(range(3), batch_size=2),
        feedline.Pipeline.from_generator(queue.__iter__).batch(2),
    ]
    assert [Echo(source).epoch() for source in sources] == [[0, 1, 2]] * 3


@pytest.mark.parametrize(
    "source",
    [
        lambda rows: feedline.Pipeline.from_generator(rows.__iter__).batch(2),
        lambda rows: feedline.Pipeline.from_generator([rows].__iter__),
        lambda rows: feedline.DataLoader(rows, 2),
    ],
)
def test_a_square_batch_given_as_a_sample_list_is_not_transposed(source):
    with fluid.program_guard(fluid.Program(), fluid.Program()):
        feeds = [fluid.data(name, [None, 1], "int64") for name in "xy"]
        loader = fluid.io.DataLoader.from_generator(feeds, 2)
    loader.set_sample_list_generator(source([(1, 10), (2, 20)]), fluid.CPUPlace())
    assert [values(step) for step in loader] == [[1, 2]]


def test_data_feeder_deals_batches_and_reports_the_tail():
    with fluid.program_guard(fluid.Program(), fluid.Program()):
        feeder = fluid.DataFeeder([fluid.data("x", [None, 1], "int64")], fluid.CPUPlace())
    batches = [[(i,)] for i in range(3)]
    assert values(feeder.decorate_reader(batches, multi_devices=False)()) == [0, 1, 2]
    assert values(feeder.feed_parallel(batches, 3)) == [0, 1, 2]
    keeping = feeder.decorate_reader(batches, True, 2, drop_last=False)
    assert [values(step) for step in keeping()] == [[0, 1], [2]]
    with pytest.warns(UserWarning, match="last 1 batch of"):
        assert [values(step) for step in feeder.decorate_reader(batches, True, 2)()] == [[0, 1]]
    with pytest.raises(ValueError, match="3 batches for 2 places"):
        feeder.feed_parallel(batches, 2)


@pytest.mark.parametrize("use_multiprocess", [False, True])
def test_stats_put_a_slow_sources_time_where_it_belongs(use_multiprocess):
    echo = Echo(
        lambda: (time.sleep(0.02) or [[i]] for i in range(3)), use_multiprocess=use_multiprocess
    )
    assert echo.reader.stats().elements == 0
    echo.epoch()
    stats = echo.reader.stats()
    source, collation = stats.stages
    assert (stats.elements, source.name, collation.name) == (3, "the source", "collation")
    assert source.seconds >= 0.06 and collation.seconds > 0 and stats.queue_fill > 0
    assert stats == echo.reader.stats()


def test_stats_break_a_pipeline_down_by_stage():
    echo = Echo(feedline.Pipeline.range(4).map(abs).batch(2))
    echo.epoch()
    assert "map(abs)" in str(echo.reader.stats())
