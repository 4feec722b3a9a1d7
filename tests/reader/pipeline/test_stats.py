import pytest

from feedline import Pipeline
from feedline.reader.pipeline import iterator
from feedline.reader.telemetry import meter, timings
from tests.reader.pipeline.helpers import opaque
from tests.reader.telemetry.clock import Clock


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(meter, "perf_counter", clock)
    monkeypatch.setattr(iterator, "perf_counter", clock)
    monkeypatch.setattr(timings, "perf_counter", clock)
    return clock


def test_each_stage_is_charged_its_own_time(clock):
    def augment(x):
        return clock.spend(0.03, x)

    pipeline = Pipeline.range(10).map(lambda x: clock.spend(0.01, x), name="load").map(augment)
    pipeline = pipeline.batch(5)
    for _ in pipeline:
        clock.spend(0.05)
    clock.spend(60)
    stats = pipeline.stats()
    assert (stats.elements, stats.waiting, stats.computing) == pytest.approx((2, 0.4, 0.1))
    costs = {stage.name: stage.seconds for stage in stats.stages}
    assert (costs["load"], costs["map(augment)"]) == pytest.approx((0.1, 0.3))
    assert stats.advice.startswith("input-bound: 75% of the time is in map(augment); try ")
    assert "backend='process'" in stats.advice


def test_input_that_the_loop_could_hide_is_advised_to_prefetch(clock):
    pipeline = Pipeline.range(5).map(lambda x: clock.spend(0.01, x))
    for _ in pipeline:
        clock.spend(0.02)
    assert pipeline.stats().advice.endswith("try prefetch() to overlap it with the loop")


def test_a_pipeline_reports_its_latest_pass_and_an_iterator_its_own():
    pipeline = opaque(5).prefetch(2)
    assert pipeline.stats().advice == "nothing has been read yet"
    first = iter(pipeline)
    next(first)
    list(pipeline)
    assert (first.stats().elements, pipeline.stats().elements) == (1, 5)
    assert 0 <= pipeline.stats().queue_fill <= 1
