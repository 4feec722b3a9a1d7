"""The parts of a row: contenders, the settings that they may choose from, and comparisons."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
TIMED = ("scale", "seconds")
IDX = ("idx", *TIMED)
JPEGS = ("jpegs", *TIMED)
SHARDS = ("shards", *TIMED)
YES_NO = (True, False)


@dataclass(frozen=True)
class Contender:
    """A job and who runs it. A setting whose name starts with a capital is set in the environment.

    Tuning starts from the first value of each of `choices`, and ends by trying `together`.
    """

    name: str
    peer: str
    job: str
    needs: tuple[str, ...]  # of "idx", "jpegs", "shards", "scale" and "seconds"
    arguments: Mapping[str, Any] = field(default_factory=dict)
    choices: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    together: Mapping[str, Any] = field(default_factory=dict)
    launcher: tuple[str, ...] = ()


@dataclass(frozen=True)
class Comparison:
    """One contender's `metric` over another's, or with no other, the metric itself."""

    ours: Contender
    theirs: Contender | None
    metric: str = "rate"
    bound: bool = False  # `theirs` is what the machine allows, and not a rival


@dataclass(frozen=True)
class Row:
    title: str
    comparisons: tuple[Comparison, ...]

    @property
    def contenders(self) -> list[Contender]:
        sides = (side for each in self.comparisons for side in (each.ours, each.theirs) if side)
        return list({side.name: side for side in sides}.values())
