"""What `stats()` returns, on pipelines, loaders and readers."""

from dataclasses import dataclass

# A loop that waits less than this share of its time has little to gain from faster input.
_INPUT_BOUND_FROM = 0.1


@dataclass(frozen=True)
class StageStats:
    """One stage's own time, without that of the stages it reads from."""

    name: str
    seconds: float
    remedy: str = ""  # what to try when it is the costliest


@dataclass(frozen=True)
class Stats:
    """One pass as its consumer saw it. Print it for a table that ends in a line of advice."""

    elements: int = 0
    waiting: float = 0.0  # seconds spent waiting for data
    computing: float = 0.0  # seconds spent on anything else
    queue_fill: float | None = None  # from 0 to 1, on average; None if nothing reads ahead
    stages: tuple[StageStats, ...] = ()
    skipped: int = 0  # bad samples passed over

    @property
    def waiting_share(self) -> float:
        return _share(self.waiting, self.waiting + self.computing)

    @property
    def advice(self) -> str:
        if not self.elements:
            return "nothing has been read yet"
        waits = f"{self.waiting_share:.0%} of the time is spent waiting for data"
        if self.waiting_share < _INPUT_BOUND_FROM:
            return f"compute-bound: only {waits}"
        if not self.stages:
            return f"input-bound: {waits}"
        costliest = max(self.stages, key=lambda stage: stage.seconds)
        finding = f"input-bound: {self._share_of(costliest):.0%} of the time is in {costliest.name}"
        return f"{finding}; {costliest.remedy}" if costliest.remedy else finding

    def _share_of(self, stage: StageStats) -> float:
        return _share(stage.seconds, sum(each.seconds for each in self.stages))

    def __str__(self) -> str:
        summary = (
            f"{self.elements:,} elements: {self.waiting:.3f} s waiting for data, "
            f"{self.computing:.3f} s computing"
        )
        if self.queue_fill is not None:
            summary += f", queue {self.queue_fill:.0%} full"
        if self.skipped:
            summary += f", {self.skipped:,} skipped"
        width = max((len(stage.name) for stage in self.stages), default=0)
        rows = [
            f"  {stage.name:<{width}}  {stage.seconds:8.3f} s  {self._share_of(stage):4.0%}"
            for stage in self.stages
        ]
        return "\n".join([summary, *rows, self.advice])


def _share(part: float, whole: float) -> float:
    return part / whole if whole > 0 else 0.0
