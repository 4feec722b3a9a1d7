import pytest

from feedline.reader.telemetry.stats import StageStats, Stats

STAGES = (StageStats("read", 1.0), StageStats("map(f)", 3.0, "try threads"))


@pytest.mark.parametrize(
    ("stats", "advice"),
    [
        (Stats(0, 0, 0), "nothing has been read yet"),
        (Stats(9, 1, 49), "compute-bound: only 2% of the time is spent waiting for data"),
        (Stats(9, 3, 1), "input-bound: 75% of the time is spent waiting for data"),
        (Stats(9, 4, 1, None, STAGES), "input-bound: 75% of the time is in map(f); try threads"),
        (Stats(9, 4, 5, 0.1, STAGES), "input-bound: 75% of the time is in map(f); try threads"),
    ],
)
def test_the_report_ends_in_advice(stats, advice):
    assert str(stats).endswith(advice)


def test_the_report_shows_fill_skips_and_stages():
    assert str(Stats(1200, 4, 1, 0.25, STAGES, skipped=2)).splitlines()[:3] == [
        "1,200 elements: 4.000 s waiting for data, 1.000 s computing, queue 25% full, 2 skipped",
        "  read       1.000 s   25%",
        "  map(f)     3.000 s   75%",
    ]
