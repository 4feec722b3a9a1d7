"""Puts ops on the timeline, when there is one."""

import os
from collections.abc import Iterable
from time import perf_counter

from feedline.program.graph import Operator
from feedline.reader.telemetry import timeline


def title(operator: Operator) -> str:
    return f"{operator.type} ({os.path.basename(operator.origin.file)}:{operator.origin.line})"


def follow_steps(steps: Iterable[Operator]) -> None:
    """Exhaust `Routine.run_steps`, which yields each operator just before it runs."""
    name, began = None, 0.0
    for operator in steps:
        if name:
            _add(name, began)
        name, began = title(operator), perf_counter()
    if name:
        _add(name, began)


def _add(name: str, began: float) -> None:
    if timeline.active:
        timeline.active.add("op", name, began, perf_counter())
