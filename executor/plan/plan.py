"""Everything about running one program with given feeds and fetches, on one place."""

import os
import threading
from collections.abc import Sequence
from itertools import repeat
from time import perf_counter
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np

from feedline.executor.devices import Device, DeviceBatch
from feedline.executor.plan.feeds import Feed
from feedline.executor.plan.fetching import fetched
from feedline.executor.plan.indices import CheckInput, place_checks
from feedline.executor.plan.intake import Intake
from feedline.executor.plan.regions import has_effect
from feedline.executor.plan.routine import Routine, as_value
from feedline.executor.plan.setting import History
from feedline.executor.scope import Scope
from feedline.executor.signals import Interruption, uninterrupted
from feedline.program.errors import Foreign
from feedline.program.graph import Block, Operator, Role
from feedline.program.graph.pruning import needed_operators
from feedline.program.ops.read import Read
from feedline.program.ops.values import Value
from feedline.reader.engine.errors import EOFException
from feedline.reader.telemetry import timeline


class Request(NamedTuple):
    """What a plan is made for."""

    block: Block  # of a copy of the program, so that the plan does not keep the original alive
    fed: tuple[str, ...]
    fetches: tuple[str, ...]
    devices: tuple[Device, ...]
    trains: bool  # False leaves out the optimizer
    prunes: bool  # True leaves out the operators that would overwrite what is fed
    history: History


class Call(NamedTuple):
    """What differs between the runs of a plan."""

    scope: Scope
    feeds: Sequence[Feed]
    as_numpy: bool
    merged: bool


class Plan:
    """It belongs to no scope: each run finds its state anew."""

    checks_in_step = True  # the fed labels and ids, or else before it

    def __init__(self, request: Request) -> None:
        self.request, self.fetches, self.device = request, request.fetches, request.devices[0]
        self.lock = threading.RLock()  # one run at a time, but a signal's handler may begin another
        self._history, self.last_run, self._unreported = request.history, 0, False
        self._routines: list[Routine] = []
        self.intake = Intake(request.block, request.fed, request.devices)
        given = self.intake.names
        checks, operators = place_checks(_select(request, given), given, self.device.xp is np)
        if self.checks_in_step and self.device.xp is np:
            whole = [c for c in checks if request.block.vars[c.name].numpy_dtype.kind in "iu"]
            checks = [check for check in checks if check not in whole]
            operators = [*map(CheckInput.of, whole), *operators]
        self.intake.check_with(checks)
        self._whole = self._routine(operators, given, self.fetches)
        _require_inputs(self._whole)
        self._at_end = self._routine(_before_reading(request.block, self.intake.reads), (), ())
        if self._at_end.missing:
            self._at_end = self._routine([], (), ())
        _plans.add(self)

    def _routine(
        self,
        operators: Sequence[Operator],
        given: Sequence[str],
        outputs: Sequence[str],
        device: Device | None = None,
        written_later: Sequence[str] = (),
    ) -> Routine:
        block, history = self.request.block, self.request.history
        self._routines.append(
            Routine(block, operators, given, outputs, device or self.device, history, written_later)
        )
        return self._routines[-1]

    @property
    def nbytes(self) -> int:
        """About how much it holds, apart from the arena that all plans share."""
        return sum(routine.setting.nbytes for routine in self._routines)

    def run(self, call: Call) -> list[Any]:
        with self.lock:
            if watching := timeline.active:
                began = perf_counter()
            if not self.intake.is_ready():
                self._state_in(call.scope)  # a mistake should not wait for data to be reported
                self.intake.wait()
            if watching:
                watching.add("wait", "wait for data", began, perf_counter())
            try:
                return uninterrupted(self._run_whole, call)
            except Interruption as carrier:
                error = carrier.__cause__ or carrier
                self.intake.put_back()
            except Foreign as carrier:
                error = carrier.__cause__ or carrier
            except BaseException:
                if self._unreported:  # by a handler, which has cost the caller the results
                    self.intake.put_back()
                raise
            finally:
                self._unreported = False
                self.intake.end_step()
            raise error

    def _run_whole(self, call: Call) -> list[Any]:
        """From taking the batch to writing the state, with no signal's handler in between."""
        intake, watching = self.intake, timeline.active
        if intake.fed_state:
            intake.store_fed_state(call.feeds[0], call.scope)
        state = self._state_in(call.scope)
        self._history.runs = self.last_run = self._history.runs + 1
        try:
            if watching:
                began, batches = perf_counter(), intake.take(call.feeds)
                watching.add("wait", "get data", began, arrived := perf_counter())
                results = self._step(call, state, batches)
                watching.add("step", "step", arrived, perf_counter())
            else:
                results = self._step(call, state, intake.take(call.feeds))
        except EOFException:
            with self.device.active():
                self._at_end.run(self._at_end.state_in(call.scope), ())
            raise
        finally:
            for source in intake.sources:
                source.release()
        # A step that has changed nothing has had its batch only once the caller has the results.
        if self._whole.state_written:
            intake.end_step()
        else:
            self._unreported = True
        return results

    def _state_in(self, scope: Scope) -> Any:
        return self._whole.state_in(scope)

    def _step(self, call: Call, state: Any, batches: list[DeviceBatch]) -> list[Any]:
        device = self.device
        with device.active():
            values = self._whole.run(state, values_of(batches[0]))
            return list(map(fetched, self.fetches, values, repeat(device), repeat(call.as_numpy)))


def values_of(batch: DeviceBatch) -> Sequence[Value]:
    return list(map(as_value, batch.arrays, batch.lods)) if batch.lods else batch.arrays


_plans: WeakSet[Plan] = WeakSet()


def _renew_locks() -> None:
    """A thread that was in a step does not exist in a forked child."""
    for plan in _plans:
        plan.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


def _select(request: Request, given: Sequence[str]) -> list[Operator]:
    """The operators that lead to a fetch or have an effect."""
    block = request.block
    operators = [
        operator
        for operator in block.ops
        if not isinstance(operator.op, Read)
        and (request.trains or operator.role is not Role.OPTIMIZE)
    ]
    final = given if request.prunes else ()
    return needed_operators(operators, request.fetches, final, lambda o: has_effect(block, o))


def _before_reading(block: Block, reads: Sequence[Operator]) -> list[Operator]:
    """Fluid learns that the data has ended only at the read op, so a counter before it ticks."""
    earlier = block.ops[: block.ops.index(reads[0])] if reads else []
    return needed_operators(earlier, (), (), lambda o: has_effect(block, o))


def _require_inputs(routine: Routine) -> None:
    for name in routine.missing:
        var = routine.block.vars[name]
        fix = (
            "Add it to `feed`. With a py_reader, build on the variables that read_file() returns."
            if var.is_data
            else "Nothing computes it. Feed it, or make it persistable if another program does."
        )
        raise ValueError(f"This run needs a value for {var!r}. {fix}\n  Declared at {var.origin}")
