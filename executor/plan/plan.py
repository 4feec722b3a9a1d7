"""Everything about running one program with given feeds and fetches, on one place."""

import threading
from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from feedline.executor.devices import Array, Device, DeviceBatch
from feedline.executor.fetched import Fetched
from feedline.executor.plan.feeds import Feed
from feedline.executor.plan.indices import place_checks
from feedline.executor.plan.intake import Intake
from feedline.executor.plan.routine import Routine
from feedline.executor.plan.runner import Runner
from feedline.executor.scope import Scope
from feedline.executor.tensor import LoDTensor
from feedline.program.graph import Block, Operator, Role
from feedline.program.graph.pruning import needed_operators
from feedline.program.ops.base import LoD
from feedline.program.ops.read import Read
from feedline.reader.engine.errors import EOFException
from feedline.reader.telemetry import timeline


class Request(NamedTuple):
    """What a plan is made for."""

    block: Block
    fed: tuple[str, ...]
    fetches: tuple[str, ...]
    devices: tuple[Device, ...]
    scope: Scope
    trains: bool  # False leaves out the optimizer
    prunes: bool  # True leaves out the operators that would overwrite what is fed


class Plan:
    def __init__(self, request: Request) -> None:
        block, self.fetches = request.block, request.fetches
        self.scope, self.device = request.scope, request.devices[0]
        self._lock = threading.Lock()  # a plan's buffers serve one run at a time
        self.intake = Intake(block, request.fed, request.devices)
        given = self.intake.names
        operators = _select(request, given)
        checks, operators = place_checks(block, operators, given, self.device.xp is np)
        self.intake.check_with(checks)
        whole = Routine(block, operators, given, self.fetches)
        _require_inputs(whole)
        self._at_end = Runner(_before_reading(block, self.intake.reads), self.device, self.scope)
        self._build(whole, request)

    def _build(self, whole: Routine, request: Request) -> None:
        self._runner = Runner(whole, self.device, self.scope)
        self._positions = [self.intake.names.index(name) for name in whole.inputs]

    def run(self, feeds: Sequence[Feed], as_numpy: bool, merged: bool) -> list[Any]:
        intake = self.intake
        with self._lock:
            if intake.fed_state:
                intake.store_fed_state(feeds[0], self.scope)
            self._prepare()
            try:
                if watching := timeline.active:
                    began = perf_counter()
                batches = intake.take(feeds)
                if not watching:
                    return self._step(batches, as_numpy, merged)
                watching.add("wait", "get data", began, arrived := perf_counter())
                results = self._step(batches, as_numpy, merged)
                watching.add("step", "step", arrived, perf_counter())
                return results
            except EOFException:
                with self.device.active():
                    self._at_end.prepare()
                    self._at_end.run(())
                raise
            finally:
                intake.release()

    def _prepare(self) -> None:
        self._runner.prepare()

    def _step(self, batches: list[DeviceBatch], as_numpy: bool, merged: bool) -> list[Any]:
        device = self.device
        with device.active():
            arrays, lods = self._run_on(self._runner, batches[0])
            if as_numpy and not lods:
                return [device.download(array).view(Fetched) for array in arrays]
            return [
                fetched(name, array, (lods or {}).get(name, ()), device, as_numpy)
                for name, array in zip(self.fetches, arrays, strict=True)
            ]

    def _run_on(
        self, runner: Runner, batch: DeviceBatch
    ) -> tuple[Sequence[Array], Mapping[str, LoD] | None]:
        arrays, lods, _ = batch
        named = lods and dict(zip(self.intake.names, lods, strict=True))
        return runner.run([arrays[position] for position in self._positions], named or None)


def fetched(name: str, array: Array, lod: LoD, device: Device, as_numpy: bool) -> Any:
    """A private copy on the host."""
    if not as_numpy:
        return LoDTensor(device.download(array), lod)
    if lod:
        raise RuntimeError(
            f"{name!r} holds sequences, whose lengths a NumPy array would lose. "
            "Fetch it with return_numpy=False."
        )
    return device.download(array).view(Fetched)


def _select(request: Request, given: Sequence[str]) -> list[Operator]:
    """The operators that lead to a fetch or change the scope."""
    block = request.block
    operators = [
        operator
        for operator in block.ops
        if not isinstance(operator.op, Read)
        and (request.trains or operator.role is not Role.OPTIMIZE)
    ]
    final = given if request.prunes else ()
    return needed_operators(operators, request.fetches, final, lambda o: _writes_state(block, o))


def _writes_state(block: Block, operator: Operator) -> bool:
    return any(block.vars[name].persistable for name in operator.output_arg_names)


def _before_reading(block: Block, reads: Sequence[Operator]) -> Routine:
    """Fluid learns that the data has ended only at the read op, so a counter before it ticks."""
    earlier = block.ops[: block.ops.index(reads[0])] if reads else []
    operators = needed_operators(earlier, (), (), lambda o: _writes_state(block, o))
    routine = Routine(block, operators, (), ())
    return Routine(block, [], (), ()) if routine.missing else routine


def _require_inputs(routine: Routine) -> None:
    for name in routine.missing:
        var = routine.block.vars[name]
        fix = (
            "Add it to `feed`. With a py_reader, build on the variables that read_file() returns."
            if var.is_data
            else "Nothing computes it. Feed it, or make it persistable if another program does."
        )
        raise ValueError(f"This run needs a value for {var!r}. {fix}\n  Declared at {var.origin}")
