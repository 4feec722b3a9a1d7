import pytest

from feedline.reader.telemetry import meter
from tests.reader.telemetry.clock import Clock


@pytest.mark.parametrize("cost", [lambda i: 1e-6, lambda i: 3.1e-5 if i % 16 == 0 else 1.3e-7])
def test_a_small_sample_of_fast_items_estimates_their_time(monkeypatch, cost):
    clock, readings = Clock(), []
    monkeypatch.setattr(meter, "perf_counter", lambda: readings.append(0) or clock())
    count, watch = 1_000_000, meter.Meter()
    items = watch.watch(clock.spend(cost(i), i) for i in range(count))
    assert list(items) == list(range(count))
    assert watch.seconds == pytest.approx(clock() - 1, rel=0.4)
    assert len(readings) < count / 50
