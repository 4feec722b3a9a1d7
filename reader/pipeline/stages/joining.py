"""zip and concatenate."""

from typing import Any

from feedline.reader.nest import flatten
from feedline.reader.pipeline import positions
from feedline.reader.pipeline.elements import map_components
from feedline.reader.pipeline.indexed.orders import Order
from feedline.reader.pipeline.indexed.tables import Table, ZippedTables
from feedline.reader.pipeline.run import Failed, Items, Position, Run
from feedline.reader.pipeline.sizes import ENDLESS
from feedline.reader.pipeline.stage import SideBySide, Stage


def zipped(stages: Any) -> Stage:
    """Stages nested in tuples and dicts, as one stage whose elements have that structure."""
    if isinstance(stages, Stage):
        return stages
    members: list[Stage] = flatten(stages)
    weights = [member.weight for member in members]
    # Members that are sharded differently would fall out of step on another number of shards.
    label = "zip" if len(set(weights)) == 1 else f"zip{weights}"
    if all(isinstance(member, Table) for member in members):
        return ZippedTables(f"{label}[rows]", stages)
    return Zip(label, stages)


class Zip(SideBySide):
    def __init__(self, label: str, stages: Any) -> None:
        members: list[Stage] = flatten(stages)
        sizes = [member.size for member in members if member.size is not None]
        super().__init__(label, *members, size=min(sizes) if len(sizes) == len(members) else None)
        self._stages = stages
        self._flat = type(stages) is tuple and stages == self.parents

    def read(self, run: Run, start: Position) -> Items:
        starts = start or [None] * len(self.parents)
        for items in zip(*self.open_all(run, starts), strict=False):
            values, after = zip(*items, strict=True)
            failures = run.tolerant and [value for value in values if type(value) is Failed]
            yield failures[0] if failures else self._arrange(values), after

    def check(self, position: Position) -> None:
        for number, each in enumerate(positions.fields(position, len(self.parents))):
            self.parents[number].check(each)

    def _arrange(self, values: tuple[Any, ...]) -> Any:
        if self._flat:
            return values
        remaining = iter(values)
        return map_components(lambda _: next(remaining), self._stages)

    def reindex(self, order: Order) -> Stage | None:
        stages = map_components(lambda stage: stage.reindex(order), self._stages)
        return zipped(stages) if all(flatten(stages)) else None

    def identify(self, run: Run, position: Position) -> str | None:
        for number, parent in enumerate(self.parents):
            if origin := parent.identify(self.run_of(run, number), position[number]):
                return origin
        return None


class Concatenate(Stage):
    def __init__(self, first: Stage, second: Stage) -> None:
        if ENDLESS in (first.size, second.size):
            size: int | float | None = ENDLESS
        else:
            size = None if first.size is None or second.size is None else first.size + second.size
        super().__init__("concatenate", first, second, size=size)

    def read(self, run: Run, start: Position) -> Items:
        first, before = start or (0, None)
        for number in range(first, len(self.parents)):
            for element, position in self._run_of(run, number).open(self.parents[number], before):
                yield element, (number, position)
            before = None

    def check(self, position: Position) -> None:
        number, before = positions.fields(position, 2)
        self.parents[positions.number(number, most=len(self.parents) - 1)].check(before)

    def identify(self, run: Run, position: Position) -> str | None:
        number, before = position
        parent: Stage = self.parents[number]
        return parent.identify(self._run_of(run, number), before)

    def _run_of(self, run: Run, number: int) -> Run:
        return run.repetition(number).after(self.parents[0].nested_passes, number)
