"""One thing that a user has to change."""

from typing import NamedTuple


class Finding(NamedTuple):
    place: str  # such as `train.py:12`
    subject: str  # what the summary counts it under
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"
