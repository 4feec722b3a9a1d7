"""What every method of `Pipeline` builds on: a last stage, and the ways to read it."""

import warnings
from collections.abc import Callable
from typing import Any, Self

from feedline.reader import ranks
from feedline.reader.loader.interop import accept_in_torch, refuse_in_torchs_worker
from feedline.reader.pipeline import arguments
from feedline.reader.pipeline.iterator import PipelineIterator
from feedline.reader.pipeline.sizes import ENDLESS
from feedline.reader.pipeline.stage import Stage
from feedline.reader.pipeline.stages import sharding
from feedline.reader.resumable import Passes, Resumable
from feedline.reader.telemetry.stats import Stats
from feedline.reader.telemetry.timings import Timings

Function = Callable[..., Any]


class Recipe(Resumable[PipelineIterator]):
    """The part of `Pipeline` that reads it. The classes in methods/ add the stages."""

    def __init__(self, stage: Stage, name: str | None = None) -> None:
        if not isinstance(stage, Stage):
            raise TypeError(
                "Start a pipeline from a source, such as Pipeline.from_tensor_slices(arrays) or "
                "Pipeline.from_generator(function)."
            )
        self._stage = stage if name is None else stage.named(name)
        self._latest: Timings | None = None
        self._passes = Passes()
        accept_in_torch(Recipe)

    def _open(self) -> PipelineIterator:
        refuse_in_torchs_worker(self)
        sharding.check_ranks(self._stage)
        if warning := sharding.unequal_steps(self._stage):
            warnings.warn(warning, stacklevel=4)
        iterator = PipelineIterator(self._stage)
        self._latest = iterator.timings
        return iterator

    def _check_sharded(self) -> None:
        if self._stage.share is None and (size := ranks.current().size) > 1:
            warnings.warn(
                f"Each of {size} ranks reads the whole of this Pipeline, because no sampler can "
                "split one. Add shard() to it.",
                stacklevel=3,
            )

    def _then(self, stage: Stage, name: str | None) -> Self:
        return type(self)(stage, name)

    def as_numpy_iterator(self) -> PipelineIterator:
        return self.__iter__()

    def set_epoch(self, epoch: int) -> None:
        """Make every loop from now on pass number `epoch`, with that pass's shuffles and draws."""
        epoch = arguments.integer(epoch, "epoch", minimum=0)
        self._passes.forget_unread()
        for stage in self._stage.walk():
            stage.set_epoch(epoch)

    def __len__(self) -> int:
        size = self._stage.size
        if isinstance(size, int):
            return size
        why = "is endless" if size == ENDLESS else "has a length that only reading it can tell"
        raise TypeError(f"This pipeline {why}: {self._stage.signature()}.")

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<Pipeline {self._stage.signature()}>"

    def cardinality(self) -> int:
        """The length; or, as in tf.data, -1 if it is endless and -2 if it is unknown."""
        size = self._stage.size
        return size if isinstance(size, int) else -1 if size == ENDLESS else -2

    def stats(self) -> Stats:
        """Where the time of the latest pass went."""
        return self._latest.stats() if self._latest else Stats()


def stage_of(pipeline: Any) -> Stage:
    if not isinstance(pipeline, Recipe):
        raise TypeError(
            f"Expected a Pipeline, or for zip() a tuple or dict of them, not "
            f"{type(pipeline).__name__}. Wrap data in Pipeline.from_tensor_slices()."
        )
    return pipeline._stage
