import traceback

import numpy as np
import pytest

from feedline import Pipeline
from feedline.reader.engine.errors import EOFException
from tests.leaks import no_leaks
from tests.reader.pipeline.helpers import failing_on, opaque, plain, resumed, state_after

BACKENDS = {
    "inline": {},
    "thread": {"num_parallel_calls": 2},
    "unordered": {"num_parallel_calls": 1, "deterministic": False},
    "process": {"num_parallel_calls": 2, "backend": "process"},
}
backends = pytest.mark.parametrize("options", BACKENDS.values(), ids=BACKENDS)


def until_error(pipeline, error):
    """What arrives before `error`, and the error's whole report. It must then keep coming."""
    iterator, seen = iter(pipeline), []
    with pytest.raises(error) as caught:
        seen.extend(iterator)
    with pytest.raises(error):
        next(iterator)
    return plain(seen), "".join(traceback.format_exception(caught.value))


@backends
def test_earlier_batches_arrive_and_then_the_error(options):
    with no_leaks():
        pipeline = opaque(99).prefetch(2).map(failing_on(5), **options).batch(2).prefetch(2)
        seen, report = until_error(pipeline, ValueError)
    assert seen == [[0, 1], [2, 3]]
    assert "in check" in report
    assert "In map(check), given 5." in report
    assert "item 5 of from_generator" in report


@backends
def test_an_error_downstream_stops_the_workers_upstream(options):
    with no_leaks():
        lanes = Pipeline.range(99).interleave(Pipeline.range, 2, **options)
        pipeline = lanes.map(abs, **options).map(failing_on(3))
        assert until_error(pipeline, ValueError)[0]


@backends
def test_a_sources_error_waits_its_turn(options):
    source = Pipeline.from_generator(lambda: map(failing_on(3), range(9)))
    seen, report = until_error(source.map(abs, **options), ValueError)
    assert (seen, "at item 3" in report) == ([0, 1, 2], True)


@backends
def test_an_inner_pipelines_error_waits_its_turn(options):
    pipeline = Pipeline.range(2).interleave(
        lambda x: Pipeline.range(10 * x, 10 * x + 3).map(failing_on(11)), 1, **options
    )
    with no_leaks():
        assert until_error(pipeline, ValueError)[0] == [0, 1, 2, 10]


@backends
def test_stop_iteration_cannot_pose_as_the_end(options):
    pipeline = Pipeline.range(3).map(lambda x: x if x < 1 else next(iter(())), **options)
    with pytest.raises(RuntimeError) as caught:
        list(pipeline)
    assert isinstance(caught.value.__cause__, StopIteration)


@pytest.mark.parametrize("error", [EOFException, SystemExit])
def test_nor_can_any_other_way_of_ending(error):
    def end(_):
        raise error

    with pytest.raises((error, RuntimeError)):
        list(Pipeline.range(3).map(end, num_parallel_calls=2).prefetch(1))


def test_an_error_names_the_row_before_shuffling():
    rows = Pipeline.from_tensor_slices(np.eye(50)).shuffle(50, seed=0).skip(0)
    pipeline = rows.random_map(lambda row, rng: failing_on(17)(row.argmax()))
    assert "given 'float64[50]'.\nThat came from index 17." in until_error(pipeline, ValueError)[1]


@backends
def test_skipping_refills_batches_and_keeps_labels_aligned(options):
    values = Pipeline.range(7).map(failing_on(1, 4), **options)
    pipeline = Pipeline.zip(values, Pipeline.range(10, 17)).prefetch(2).ignore_errors().batch(3)
    assert plain(pipeline) == [([0, 2, 3], [10, 12, 13]), ([5, 6], [15, 16])]
    assert pipeline.stats().skipped == 2


def test_skipping_is_capped_even_across_a_resume():
    pipeline = Pipeline.range(9).map(failing_on(0, 2, 4)).ignore_errors(max_errors=2)
    seen, report = until_error(pipeline, ValueError)
    assert (seen, "already skipped 2" in report) == ([1, 3], True)
    with pytest.raises(ValueError, match="4 is unreadable"):
        next(resumed(pipeline, state_after(pipeline, 2)))


def test_skipping_can_warn():
    with pytest.warns(RuntimeWarning, match="1 is unreadable"):
        assert list(opaque(3).map(failing_on(1)).ignore_errors(log_warning=True)) == [0, 2]


def test_a_failed_generator_or_lane_ends_and_the_rest_go_on():
    def lane(x):
        return Pipeline.from_generator(lambda: map(failing_on(21), range(10 * x, 10 * x + 3)))

    pipeline = Pipeline.range(1, 4).interleave(lambda x: lane(failing_on(1)(x)), 2).ignore_errors()
    assert list(pipeline) == [20, 30, 31, 32]
    for count in range(5):
        iterator = resumed(pipeline, state_after(pipeline, count))
        assert (list(iterator), iterator.stats().skipped) == ([20, 30, 31, 32][count:], 2)


@pytest.mark.parametrize(
    ("pipeline", "culprit"),
    [
        (Pipeline.from_generator([1, "a", 2], np.int64), "at item 1"),
        (Pipeline.from_generator([1, np.ones(2), 2]).filter(lambda x: x > 0), "In filter"),
        (Pipeline.from_generator([[1], 5, [2]]).unbatch(), "unbatch"),
    ],
)
def test_an_element_that_a_stage_cannot_use_is_named_or_skipped(pipeline, culprit):
    with pytest.raises(ValueError, match=culprit):
        list(pipeline)
    skipping = pipeline.ignore_errors()
    assert list(skipping) == [1, 2]
    assert list(resumed(skipping, state_after(skipping, 1))) == [2]
