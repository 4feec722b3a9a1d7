"""What the ranks of a job decide at each roll call.

They all see the same answers and apply the same rules, so they all reach the same decision.
"""

import enum
import sys
import time
import traceback
import warnings
import zlib
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from feedline.executor.distributed.failure import abort
from feedline.executor.distributed.roll_call import Answer, Purpose, call_roll
from feedline.executor.signals import Interruption
from feedline.reader.ranks import Ranks

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

GRACE_SECONDS = 3.0  # for leftover steps, once a rank has exited

current: "Job | None" = None  # set by init(), where there are several ranks


class Verdict(enum.Enum):
    TRAIN = enum.auto()
    END_EPOCH = enum.auto()
    LEFT_BEHIND = enum.auto()  # another rank has gone on, and will not take this step


class Decision(NamedTuple):
    verdict: Verdict
    batches: int = 0  # over all ranks
    changed: bool = False  # on any rank


def subject_of(description: object) -> int:
    return zlib.crc32(repr(description).encode())


class Job:
    def __init__(self, world: "Intracomm", ranks: Ranks) -> None:
        self.world, self.ranks = world, ranks
        self.failure: BaseException | None = None  # left the others waiting inside a step
        self._departure: tuple[int, float] | None = None  # the first rank to exit, and when
        self._reported: set[object] = set()

    @property
    def is_whole(self) -> bool:
        """Whether no rank has exited."""
        return self._departure is None

    def propose_step(self, answer: Answer) -> Decision:
        """Wait for all ranks to reach this step, or for one to have gone elsewhere."""
        while self._departure is None:
            answers = self._call(answer)
            if any(other.purpose in (Purpose.MEET, Purpose.LEAVE) for other in answers):
                return Decision(Verdict.LEFT_BEHIND)
            if all(other.restarted == answer.restarted for other in answers):
                return self._decide(answers)
            if not answer.restarted:
                return Decision(Verdict.LEFT_BEHIND)
        if time.monotonic() - self._departure[1] > GRACE_SECONDS:
            raise self._deserted("training")
        return Decision(Verdict.LEFT_BEHIND)

    def _decide(self, answers: list[Answer]) -> Decision:
        if (stranger := _first_to_differ(answers)) is not None:
            raise RuntimeError(
                f"Rank {stranger} and rank 0 are training different programs: their gradients "
                "differ in names, shapes, dtypes or kind of place. Build the same network on "
                "every rank, and run its programs in the same order."
            )
        batches = sum(answer.batches for answer in answers)
        changed = any(answer.changed for answer in answers)
        if empty := _ranks_with(answers, Purpose.OUT_OF_DATA):
            if batches:
                self.warn_once(
                    Verdict.END_EPOCH,
                    f"Rank {empty[0]} ran out of data, so the epoch ended on all ranks and dropped "
                    f"the {batches} batch{'es' * (batches > 1)} that the others had for this step, "
                    "with any that followed. To use them, give every rank as many batches.",
                )
            return Decision(Verdict.END_EPOCH, batches, changed)
        return Decision(Verdict.TRAIN, batches, changed)

    def meet(self, call: str) -> None:
        """Wait for all ranks to make `call`. Those with steps left over finish them first."""
        while self._departure is None:
            answers = self._call(Answer(Purpose.MEET, subject_of(call)))
            if len(_ranks_with(answers, Purpose.MEET)) < len(answers):
                continue
            if (stranger := _first_to_differ(answers)) is not None:
                raise RuntimeError(
                    f"Rank {stranger} and rank 0 are in different calls of their group, one of "
                    f"them {call}. Make the same calls on every rank, in the same order."
                )
            return
        raise self._deserted(call)

    def leave(self) -> None:
        """Let the others know. After that the job holds no more collectives."""
        if self._departure is None:
            self._call(Answer(Purpose.LEAVE))

    def _call(self, answer: Answer) -> list[Answer]:
        if self.failure is not None:
            abort(self.world, error=self.failure)
        try:
            answers = call_roll(self.world, answer)
        except BaseException as interrupt:
            self.failure = interrupt.__cause__ if isinstance(interrupt, Interruption) else interrupt
            raise
        if leaving := _ranks_with(answers, Purpose.LEAVE):
            self._departure = leaving[0], time.monotonic()
        if (behind := _first_left_behind(answers)) is not None:
            self.warn_once(
                Verdict.LEFT_BEHIND,
                f"Rank {behind} has more training steps than another rank, so its extra batches "
                "are dropped: a step that not all ranks take returns its fetches and updates "
                "nothing. To use them, give every rank as many batches.",
            )
        return answers

    def warn_once(self, topic: object, message: str) -> None:
        """Rank 0 speaks for all."""
        if self.ranks.rank == 0 and topic not in self._reported:
            self._reported.add(topic)
            warnings.warn(message, stacklevel=_callers_level())

    def _deserted(self, activity: str) -> RuntimeError:
        assert self._departure is not None
        return RuntimeError(
            f"Rank {self._departure[0]} has exited, but rank {self.ranks.rank} needs it for "
            f"{activity}. If it failed, its error is above. If not, end the script with "
            "group.barrier()."
        )


def _callers_level() -> int:
    """The `stacklevel` of the line in the user's code."""
    modules = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe())
    )
    return sum(1 for _ in takewhile(lambda name: name.startswith("feedline."), modules))


def _ranks_with(answers: list[Answer], purpose: Purpose) -> list[int]:
    return [rank for rank, answer in enumerate(answers) if answer.purpose == purpose]


def _first_to_differ(answers: list[Answer]) -> int | None:
    subject = answers[0].subject
    return next((rank for rank, answer in enumerate(answers) if answer.subject != subject), None)


def _first_left_behind(answers: list[Answer]) -> int | None:
    elsewhere = any(answer.purpose in (Purpose.MEET, Purpose.LEAVE) for answer in answers)
    restarted = any(answer.restarted for answer in answers)
    for rank in _ranks_with(answers, Purpose.STEP):
        if elsewhere or answers[rank].restarted < restarted:
            return rank
    return None
