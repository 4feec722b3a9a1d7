"""Plans for a process that is one rank of several."""

from time import perf_counter
from typing import Any
from weakref import WeakSet

from feedline.executor.devices import Array, DeviceBatch
from feedline.executor.distributed import job as jobs
from feedline.executor.distributed.job import Decision, Job, Verdict, subject_of
from feedline.executor.distributed.reduce import all_reduce
from feedline.executor.distributed.roll_call import Answer, Purpose
from feedline.executor.distributed.state import changed, follow_first_rank, mark_changed, preserved
from feedline.executor.plan.parallel import ParallelPlan
from feedline.executor.plan.plan import Call, Plan, Request
from feedline.executor.scope import Scope
from feedline.program.graph import Role
from feedline.reader.engine.errors import EOFException
from feedline.reader.telemetry import timeline

_joined_epochs: WeakSet[object] = WeakSet()  # those in which a joint step has been taken


class LocalPlan(Plan):
    """Runs on this rank alone, so what it writes may differ from rank 0's."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._written = self._whole.state_written
        has_gradients = any(operator.role is Role.BACKWARD for operator in self._whole.operators)
        if has_gradients and self._written and (joined := jobs.current):
            joined.warn_once(
                LocalPlan,
                f"Each of the {joined.ranks.size} ranks trains its own copy of this program. To "
                "train one model, run CompiledProgram(program).with_data_parallel(loss.name).",
            )

    def _run_whole(self, call: Call) -> list[Any]:
        mark_changed(call.scope, self._written)
        return super()._run_whole(call)


class RankPlan(ParallelPlan):
    """Counts the other ranks' places among its own. Without gradients, it waits for nobody."""

    carries_statistics = True

    def __init__(self, request: Request, job: Job) -> None:
        super().__init__(request)
        self._job, self._written = job, self._whole.state_written
        self._names = [name for name, var in request.block.vars.items() if var.persistable]
        self._subject = subject_of((type(self.device.place).__name__, self.layout))
        self._decision: Decision | None = None
        self._fed_epochs: set[Any] = set()

    def _run_whole(self, call: Call) -> list[Any]:
        if not self.layout.gradients:
            mark_changed(call.scope, self._written)
            return super()._run_whole(call)
        self._decision = None
        tags = (getattr(value, "epoch", None) for feed in call.feeds[:1] for value in feed.values())
        self._fed_epochs = {tag for tag in tags if tag is not None}
        try:
            return super()._run_whole(call)
        except EOFException:
            decision = self._decision or self._propose(call.scope, Purpose.OUT_OF_DATA, 0)
            if decision.verdict is Verdict.LEFT_BEHIND:  # a step counter has ticked only here
                mark_changed(call.scope, self._at_end.state_written)
            elif decision.changed:
                follow_first_rank(self._job.world, call.scope, self._names)
            raise

    def _step(self, call: Call, state: Any, batches: list[DeviceBatch]) -> list[Any]:
        if not self.layout.gradients:
            return super()._step(call, state, batches)
        decision = self._decision = self._propose(call.scope, Purpose.STEP, len(batches))
        if decision.verdict is not Verdict.TRAIN:
            self._drop_rest_of_epoch()
        if decision.verdict is Verdict.END_EPOCH:
            for reader in self.intake.readers[:1]:
                reader.end_round(0, len(batches))
            raise EOFException("Another rank has no more data in this epoch.")
        if decision.verdict is Verdict.LEFT_BEHIND:
            with preserved(call.scope, self._written):
                return super()._step(call, state, batches)
        try:
            if decision.changed:
                follow_first_rank(self._job.world, call.scope, self._names)
                state = self._state_in(call.scope)
            return super()._step(call, state, batches)
        except BaseException as error:
            self._job.failure = error
            raise

    def _epochs(self) -> set[Any]:
        return self._fed_epochs.union(each.epoch for each in self.intake.readers if each.started)

    def _drop_rest_of_epoch(self) -> None:
        """No other rank will join in it, and it may be long or endless."""
        epochs = self._epochs()
        if len(epochs) != 1:  # of several, the script may restart only one
            return
        (epoch,) = epochs
        # Cutting later epochs too would rush a script to its end after a rank has failed unseen.
        if self._job.is_whole or epoch in _joined_epochs:
            epoch.cancel()

    def _propose(self, scope: Scope, purpose: Purpose, batches: int) -> Decision:
        epochs = self._epochs()
        restarted = not all(map(_joined_epochs.__contains__, epochs))
        answer = Answer(
            purpose, self._subject, batches, restarted, bool(changed(scope, self._names))
        )
        began = perf_counter()
        decision = self._job.propose_step(answer)
        if timeline.active and purpose is Purpose.STEP:
            timeline.active.add("ranks", "waiting for other ranks", began, perf_counter())
        if restarted and decision.verdict is not Verdict.LEFT_BEHIND:
            _joined_epochs.update(epochs)
        return decision

    def _average(self, total: Array, places: int) -> None:
        assert self._decision is not None
        if self._decision.verdict is Verdict.TRAIN:
            if self.layout.statistics and self._job.ranks.rank != 0:
                total[self.layout.averaged :] = 0  # so that the sum is rank 0's
            began = perf_counter()
            all_reduce(self._job, self.device, total)
            if timeline.active:
                timeline.active.add("ranks", "exchanging gradients", began, perf_counter())
            places = self._decision.batches
        super()._average(total, places)
