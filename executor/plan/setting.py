"""What all parts of a routine share."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from feedline.executor.devices import Device
from feedline.executor.plan.eager import Eager
from feedline.executor.plan.steps import Step
from feedline.program.graph import Gradient, Operator


def runs_eagerly() -> bool:
    return os.environ.get("FEEDLINE_EAGER", "") not in ("", "0")


@dataclass
class History:
    """Of a program, across all its plans."""

    runs: int = 0


class Setting:
    def __init__(self, device: Device, history: History) -> None:
        self.device, self.history, self.eager = device, history, Eager(device)
        self.state_written: set[str] = set()
        self.state_updated: set[str] = set()  # read and written by one op, and so maybe in place
        self.differentiated: dict[Operator, set[str]] = {}  # with what is frozen in their blocks
        self.steps: dict[Operator | None, list[Step]] = defaultdict(list)
        self.exclusions = 0  # each one calls for new segments
        self.nbytes = 0

    def note_gradients(self, operators: Iterable[Operator]) -> None:
        for op in (operator.op for operator in operators):
            if isinstance(op, Gradient):
                self.differentiated.setdefault(op.forward, set(op.frozen)).intersection_update(
                    op.frozen
                )

    def steps_of(self, operator: Operator | None) -> list[Step]:
        return self.steps.get(operator, [])

    def exclude(self, step: Step, reason: str) -> None:
        """Keep a step out of recordings from now on."""
        if not step.host_reason:
            step.reason = reason
            self.exclusions += 1
