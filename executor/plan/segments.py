"""The two ways in which steps run: many as one recording, or one at a time."""

from collections.abc import Collection, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from feedline.executor.forks import no_fork
from feedline.executor.plan.leaves import (
    Forms,
    Leaf,
    Packed,
    expected_to_vary,
    flatten,
    sizes_of,
    unflatten,
)
from feedline.executor.plan.setting import Setting, runs_eagerly
from feedline.executor.plan.steps import Backward, Frame, Residual, Step
from feedline.executor.tape.recorder import Recorder
from feedline.executor.tape.recording import Recording
from feedline.executor.tape.symbols import NotTraceable
from feedline.executor.timing import title
from feedline.program.ops.values import Known
from feedline.reader.telemetry import timeline

_EAGER_RUNS = 2  # of a program, or of a block in a program that is past them
_LONG_LOOP = 1000  # iterations, after which even a program's first run records its loop
_PROMPT_RECORDINGS = 4  # after these, each further one takes twice as many misses as the last
_MAX_RECORDINGS = 8
_BYTES_PER_STEP = 4096  # about, for a recording's code and bookkeeping


class Hints(NamedTuple):
    """What is known of the slots of the global block."""

    stable: Collection[int]  # state that no step writes
    batches: Collection[int]  # inputs whose rows should be a run-time size from the start


class Stretch:
    """Steps that run one by one. Slots that are not in `kept` are emptied after their last use."""

    def __init__(self, steps: Sequence[Step], kept: Collection[int], setting: Setting) -> None:
        self.steps, self.setting = steps, setting
        last_use = {slot: step for step in steps for slot in (*step.reads, *step.writes)}
        self._dying: dict[Step, list[int]] = {step: [] for step in steps}
        for slot, step in last_use.items():
            if slot not in kept:
                self._dying[step].append(slot)

    def run(self, frame: Frame) -> None:
        (step,) = self.steps
        self.run_eagerly(frame, f"{title(step.operator)}: {step.host_reason}")

    def run_eagerly(self, frame: Frame, reason: str) -> None:
        if reason and timeline.active:
            timeline.active.count("eager", reason)
        with np.errstate(all="ignore"):  # as in Paddle and on a GPU, overflow gives inf quietly
            self.run_on(self.setting.eager, frame)

    def run_on(self, machine: Any, frame: Frame) -> None:
        eager = machine is self.setting.eager
        watching = eager and machine.on_host and timeline.active  # a GPU's launches say nothing
        for step in self.steps:
            began, waits = perf_counter() if watching else 0.0, eager and machine.waits
            try:
                step.run(machine, frame)
            except NotTraceable as refusal:
                self.setting.exclude(step, str(refusal))
                raise
            if eager and machine.waits != waits and not step.host_reason:
                self.setting.exclude(step, "it needs values or random numbers on the host")
            if watching and not step.body:
                watching.add("op", title(step.operator), began, perf_counter())
            for slot in self._dying[step]:
                frame[slot] = None


class _Family:
    """The recordings for inputs that are put together alike, and what has varied among those."""

    def __init__(self, forms: Forms, leaves: Sequence[Leaf]) -> None:
        self.recordings: list[tuple[Recording, Forms]] = []
        self.first = list(map(sizes_of, leaves))
        self.varying = expected_to_vary(forms, len(leaves))

    def note(self, leaves: Sequence[Leaf]) -> None:
        for axes, first, now in zip(self.varying, self.first, map(sizes_of, leaves), strict=True):
            axes.update(
                a for a, pair in enumerate(zip(first, now, strict=False)) if len({*pair}) > 1
            )


class Segment(Stretch):
    """Steps that are recorded together, as a function from the slots read to those kept.

    The first recording fixes every size that has not changed yet, which gives the fastest code.
    When other sizes come, those that differ become run-time sizes of the next.
    """

    def __init__(
        self,
        steps: Sequence[Step],
        kept: Collection[int],
        setting: Setting,
        hints: Hints | None,
    ) -> None:
        super().__init__(steps, kept, setting)
        written = {slot for step in steps for slot in step.writes}
        self.reads = list(
            dict.fromkeys(s for step in steps for s in step.reads if s not in written)
        )
        self.writes = sorted(written.intersection(kept))
        self._spent = [slot for slot in self.reads if slot not in kept]
        self._hints, self._in_block = hints or Hints((), ()), hints is None
        self._foreign = {s.residual for s in steps if isinstance(s, Backward)} - written
        self._families: dict[Forms, _Family] = {}
        self._recorded = self._misses = 0
        self._refusal = ""

    def run(self, frame: Frame) -> None:
        forms, leaves = flatten(list(map(frame.__getitem__, self.reads)))
        family = self._families.get(forms)
        if family and not (self._foreign and self._holds_open_residual(frame)):
            for recording, results in family.recordings:
                if (made := recording.run(leaves)) is not None:
                    self._finish(frame, recording, unflatten(results, made))
                    return
        if (reason := self._reason_not_to_record(frame, forms, leaves)) is None:
            try:
                with no_fork:  # the first replay imports too
                    recording, results = self._record(forms, leaves, frame)
                    made = recording.run(leaves)
            except NotTraceable as refusal:
                reason = "an op turned out to need the host"
                if not any(step.host_reason for step in self.steps):
                    reason = self._refusal = str(refusal)
            else:
                assert made is not None, "a recording serves the inputs that it was made for"
                self._finish(frame, recording, unflatten(results, made))
                return
        del leaves
        count, first = len(self.steps), title(self.steps[0].operator)
        self.run_eagerly(frame, reason and f"{first} and {count - 1} more: {reason}")

    def _finish(self, frame: Frame, recording: Recording, values: Sequence[Any]) -> None:
        for at, slot in enumerate(self.writes):
            frame[slot] = values[at]
        for slot in self._spent:
            frame[slot] = None
        if timeline.active:
            timeline.active.count("replay", recording.backend)

    def _holds_open_residual(self, frame: Frame) -> bool:
        """One from an eager run, in which tables and arrays cannot be told apart."""
        return Residual in [type(frame[slot]) for slot in self._foreign]

    def _reason_not_to_record(
        self, frame: Frame, forms: Forms, leaves: Sequence[Leaf]
    ) -> str | None:
        if not self.reads or (set(forms) == {Known} and all(step.is_small for step in self.steps)):
            return ""  # constants and counters
        if runs_eagerly():
            return "FEEDLINE_EAGER is set"
        # On a GPU, eager runs compile kernels too, and take more memory than a recording.
        is_young = self.setting.history.runs <= _EAGER_RUNS and self.setting.eager.on_host
        is_young &= self._misses < _LONG_LOOP
        early = f"the first {_EAGER_RUNS} runs are not recorded"
        if self._refusal or self._holds_open_residual(frame):
            return self._refusal or (early if is_young else "the forward pass was not recorded")
        if forms not in self._families:
            self._families[forms] = _Family(forms, leaves)
            batches = {id(frame[slot]) for slot in self.reads if slot in self._hints.batches}
            for leaf, axes in zip(leaves, self._families[forms].varying, strict=True):
                axes.update([0] * (id(leaf) in batches))
        family = self._families[forms]
        family.note(leaves)
        self._misses += 1
        if is_young or (self._in_block and not self._recorded and self._misses <= _EAGER_RUNS):
            return early
        culprit = family.recordings[-1][0].refusal if family.recordings else None
        for step in self.setting.steps_of(culprit):
            step.steady = False
        if self._misses < 2 ** (self._recorded - _PROMPT_RECORDINGS + 1):
            return f"the sizes that {title(culprit) if culprit else 'they'} must fix keep changing"
        return None

    def _record(self, forms: Forms, leaves: Sequence[Leaf], real: Frame) -> tuple[Recording, Forms]:
        family, recorder = self._families[forms], Recorder(self.setting.device)
        frame: Frame = [None] * len(real)
        stable = {id(real[slot]) for slot in self.reads if slot in self._hints.stable}
        pairs = zip(leaves, family.varying, strict=True)
        inputs = [recorder.input(leaf, axes, id(leaf) in stable) for leaf, axes in pairs]
        for slot, value in zip(self.reads, unflatten(forms, inputs), strict=True):
            frame[slot] = value
        self.run_on(recorder, frame)
        results, outputs = flatten([self._output(slot, frame, recorder) for slot in self.writes])
        made = recorder.finish(outputs), results
        family.recordings.append(made)
        self._recorded, self._misses = self._recorded + 1, 0
        self.setting.nbytes += self._cost(made[0])
        if sum(len(each.recordings) for each in self._families.values()) > _MAX_RECORDINGS:
            self._forget_oldest()
        return made

    def _output(self, slot: int, frame: Frame, recorder: Recorder) -> Any:
        if type(frame[slot]) is not Residual:
            return frame[slot]
        step = next(step for step in self.steps if slot in step.writes)
        try:
            if step.body:
                raise NotTraceable("a host step comes between it and its gradient")
            return Packed.of(frame[slot], recorder)
        except NotTraceable as refusal:
            self.setting.exclude(step, str(refusal))
            raise

    def _cost(self, recording: Recording) -> int:
        return recording.nbytes + _BYTES_PER_STEP * len(self.steps)

    def _forget_oldest(self) -> None:
        forms, family = next(item for item in self._families.items() if item[1].recordings)
        self.setting.nbytes -= self._cost(family.recordings.pop(0)[0])
        if not family.recordings:
            del self._families[forms]
