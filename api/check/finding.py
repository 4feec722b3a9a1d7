"""One thing that a user may have to change."""

import enum
from typing import NamedTuple


class Effect(enum.Enum):
    """What a finding does to a run. The values are the report's headings."""

    STOPS = ""
    NOT_INSTALLED = "Imported, but neither installed here nor found in the project:"
    MAY_STOP = "Behind a flag, or in code that a run may not reach:"
    UNUSED = "In files that no script imports:"
    RESTORED = "Removed from their libraries, but restored by `feedline run`:"


class Finding(NamedTuple):
    place: str  # such as `train.py:12`
    subject: str  # what the summary counts it under
    message: str
    effect: Effect = Effect.STOPS

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"
