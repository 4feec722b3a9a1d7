"""A run's inputs: what is fed and what its readers deliver, checked and dealt to the places."""

import warnings
from collections.abc import Sequence
from contextlib import suppress

from feedline.executor.devices import BatchSource, Device, DeviceBatch
from feedline.executor.opening import open_source
from feedline.executor.plan.feeds import Feed, Feeder
from feedline.executor.plan.indices import IndexCheck
from feedline.executor.scope import Scope
from feedline.program.graph import Block, Operator
from feedline.program.ops.read import Read
from feedline.reader.engine.errors import EOFException
from feedline.reader.feeding import FeedReader


class Intake:
    """Yields one batch per place, whose fields are the variables in `names`."""

    def __init__(self, block: Block, fed: Sequence[str], devices: Sequence[Device]) -> None:
        for name in fed:
            if not block.has_var(name):
                warnings.warn(
                    f"Feed {name!r} is ignored: the program has no such variable.", stacklevel=5
                )
        self.devices = devices
        self.reads = [operator for operator in block.ops if isinstance(operator.op, Read)]
        variables = [block.vars[name] for name in fed if block.has_var(name)]
        state = [var for var in variables if var.persistable]
        self.fed_state = [var.name for var in state]
        self._state_feeder = Feeder(state)
        variables = [var for var in variables if var.is_data or not var.persistable]
        self._feeder = Feeder(variables) if variables else None
        self.sources: list[BatchSource] = []
        self.readers: list[FeedReader] = [read.attr("reader") for read in self.reads]
        self._checks: list[tuple[int, IndexCheck]] = []
        self.names = [var.name for var in variables]
        for read in self.reads:
            _refuse_feeds(read, fed)
            self.names += read.output_arg_names
            self.sources.append(open_source(read.attr("reader"), devices))

    def check_with(self, checks: Sequence[IndexCheck]) -> None:
        self._checks = [(self.names.index(check.name), check) for check in checks]

    def store_fed_state(self, feed: Feed, scope: Scope) -> None:
        """A value fed to a persistable variable stays in the scope."""
        device = self.devices[0]
        values = self._state_feeder.batch(feed, device).arrays
        for name, value in zip(self.fed_state, values, strict=True):
            (scope.find_var(name) or scope.var(name)).assign(value, device)

    def take(self, feeds: Sequence[Feed]) -> list[DeviceBatch]:
        """Feeds are checked first, so a bad one costs no batch. Then release the `sources`."""
        for reader in self.readers:
            reader.begin_step()
        if self._feeder is None and len(self.sources) == 1:
            batches = self._take_from(0)
        else:
            batches = self._take_all(feeds)
        for position, check in self._checks:
            for batch in batches:
                if (values := batch.host[position]) is not None:
                    check.verify(values)
        return batches

    def _take_all(self, feeds: Sequence[Feed]) -> list[DeviceBatch]:
        rounds = []
        if self._feeder is not None:
            rounds.append(list(map(self._feeder.batch, feeds, self.devices)))
        if len(self.sources) > 1:
            self.wait()  # so that any reader fails before another has given up a batch
        rounds += map(self._take_from, range(len(self.sources)))
        if not rounds:
            return [DeviceBatch((), None, ())] * len(self.devices)
        if len(rounds) == 1:
            return rounds[0]
        if self._feeder is not None and len(feeds) == 1:  # a single row, for every place
            rounds[0] = [self._feeder.batch(feeds[0], d) for d in self.devices[: len(rounds[1])]]
        if len(counts := set(map(len, rounds))) > 1:
            raise ValueError(
                f"This run's readers and feeds have data for {sorted(counts)} places. "
                "Give them all the same number of batches."
            )
        return [_joined(parts) for parts in zip(*rounds, strict=True)]

    def _take_from(self, number: int) -> list[DeviceBatch]:
        reader = self.readers[number]
        if not reader.returned:
            return self.sources[number].take()
        pairs = zip(reader.take_round(len(self.devices)), self.devices, strict=False)
        return [DeviceBatch(list(map(d.upload, b.arrays)), b.lods, b.arrays) for b, d in pairs]

    def is_ready(self) -> bool:
        """Whether `take` is sure not to wait."""
        for reader in self.readers:  # noqa: SIM110 (a generator costs a step too much)
            if not reader.has_round(len(self.devices)):
                return False
        return True

    def wait(self) -> None:
        """Until each reader has a batch for each place, or has ended. This consumes nothing."""
        with suppress(EOFException):  # as in Fluid, the readers before this one still advance
            for reader in self.readers:
                reader.places = len(self.devices)
                reader.await_round()

    def put_back(self) -> None:
        """The step was abandoned, so the next one gets its batches."""
        for reader in self.readers:
            reader.end_step(completed=False)

    def end_step(self) -> None:
        for reader in self.readers:
            reader.end_step(completed=True)


def _joined(parts: Sequence[DeviceBatch]) -> DeviceBatch:
    lods = [lod for part in parts for lod in part.lods or [()] * len(part.arrays)]
    return DeviceBatch(
        [array for part in parts for array in part.arrays],
        lods if any(lods) else None,
        [array for part in parts for array in part.host],
    )


def _refuse_feeds(read: Operator, fed: Sequence[str]) -> None:
    for name in read.output_arg_names:
        if name in fed:
            raise ValueError(
                f"Variable {name!r} is filled by reader {read.attr('reader').name!r}, so it cannot "
                f"be fed too. Leave it out of `feed`.\n  The reader was attached at {read.origin}"
            )
