"""From the runs of a row to the figures that are reported."""

from dataclasses import dataclass
from statistics import median

from benchmarks.compare.contest import Comparison
from benchmarks.compare.plan import ROWS
from benchmarks.compare.runner import Record, unequal_work


@dataclass(frozen=True)
class Figure:
    """A comparison's value in each round, or the reason that it has none."""

    work: str
    comparison: Comparison
    values: tuple[float, ...] = ()
    ours: float | None = None
    theirs: float | None = None
    problem: str | None = None
    absent: bool = False

    @property
    def value(self) -> float:
        return median(self.values)

    @property
    def lost(self) -> bool:
        """Whether a rival was faster."""
        return self.comparison.metric == "rate" and not self.comparison.bound and self.value < 1


def figures(rows: Record) -> list[Figure]:
    return [
        figure(row.title, comparison, rows[key])
        for key, row in ROWS.items()
        if key in rows
        for comparison in row.comparisons
    ]


def figure(work: str, comparison: Comparison, records: Record) -> Figure:
    """Ratios are taken within a round, so that a slow minute touches both sides."""
    sides = [side for side in (comparison.ours, comparison.theirs) if side]
    for side in sides:
        record = records[side.name]
        if "absent" in record:
            return Figure(work, comparison, problem=f"{side.peer} is not set up", absent=True)
        if "error" in record:
            return Figure(work, comparison, problem=f"{side.name} failed: {record['error']}")
    runs = [records[side.name]["runs"] for side in sides]
    ours, *others = ([run[comparison.metric] for run in each] for each in runs)
    if not others:
        return Figure(work, comparison, tuple(ours), median(ours))
    for our_run, their_run in zip(*runs, strict=True):
        if problem := unequal_work(our_run["work"], their_run["work"]):
            return Figure(work, comparison, problem=problem)
    ratios = tuple(mine / other for mine, other in zip(ours, others[0], strict=True))
    return Figure(work, comparison, ratios, median(ours), median(others[0]))
