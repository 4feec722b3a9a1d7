import pytest

from feedline import DataLoader
from feedline.profiling import profiled
from feedline.reader.loader import iterator
from tests.reader.loader.datasets import Mapped
from tests.reader.telemetry.clock import Clock


def test_an_epoch_is_split_into_waiting_and_computing(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(iterator, "perf_counter", clock)
    loader = DataLoader(Mapped(6, lambda index: clock.spend(0.5, index)), 2)
    assert loader.stats().advice == "nothing has been read yet"
    earlier = iter(loader)
    next(earlier)
    for _ in loader:
        clock.spend(0.25)
    clock.spend(60)
    stats = loader.stats()
    assert (stats.elements, stats.waiting, stats.computing) == pytest.approx((3, 3, 0.75))
    assert stats.advice.endswith("the dataset and collate_fn; try num_workers")
    assert earlier.stats().elements == 1


def test_the_profile_shows_each_loader(capsys):
    with profiled(show_report=True, trace_path=None):
        list(DataLoader(range(6), 2))
        list(DataLoader(range(4), 2))
    report = capsys.readouterr().err
    assert "DataLoader range, latest pass: 3 elements" in report
    assert "DataLoader range, latest pass: 2 elements" in report
