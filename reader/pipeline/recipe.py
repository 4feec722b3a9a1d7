"""The ways to start a pipeline, and to read one."""

import builtins
from collections.abc import Iterable
from functools import partial
from typing import Any, Self

import numpy as np

from feedline.reader.formats import folders
from feedline.reader.formats.folders import Path
from feedline.reader.formats.tfrecord import COMPRESSIONS
from feedline.reader.nest import flatten
from feedline.reader.pipeline import arguments
from feedline.reader.pipeline.elements import as_array, map_components
from feedline.reader.pipeline.indexed.tables import Computed, Slices
from feedline.reader.pipeline.iterator import PipelineIterator
from feedline.reader.pipeline.parallel.pools import Workers
from feedline.reader.pipeline.run import Randomness
from feedline.reader.pipeline.sizes import ENDLESS
from feedline.reader.pipeline.stage import Stage
from feedline.reader.pipeline.stages import selecting
from feedline.reader.pipeline.stages.interleave import Interleave
from feedline.reader.pipeline.stages.joining import zipped
from feedline.reader.pipeline.stages.mapping import UserFunction
from feedline.reader.pipeline.stages.sources import Generated, Nested, Records, Source
from feedline.reader.resumable import Passes, Resumable
from feedline.reader.telemetry.stats import Stats
from feedline.reader.telemetry.timings import Timings


class Recipe(Resumable[PipelineIterator]):
    """The half of `Pipeline` that makes one and reads it. The other half adds stages."""

    def __init__(self, stage: Stage, name: str | None = None) -> None:
        if not isinstance(stage, Stage):
            raise TypeError(
                "Start a pipeline from a source, such as Pipeline.from_tensor_slices(arrays) or "
                "Pipeline.from_generator(function)."
            )
        self._stage = stage if name is None else stage.named(name)
        self._latest: Timings | None = None
        self._passes = Passes()

    def _open(self) -> PipelineIterator:
        iterator = PipelineIterator(self._stage)
        self._latest = iterator.timings
        return iterator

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

    @classmethod
    def from_tensor_slices(cls, tensors: Any, name: str | None = None) -> Self:
        """The rows of an array, or of arrays in tuples and dicts. The arrays are not copied."""
        return cls(Slices("from_tensor_slices", tensors), name)

    @classmethod
    def from_tensors(cls, tensors: Any, name: str | None = None) -> Self:
        """One element."""
        row = map_components(lambda value: as_array(value)[np.newaxis], tensors)
        return cls(Slices("from_tensors", row), name)

    @classmethod
    def from_generator(
        cls,
        generator: Source,
        output_types: Any = None,
        output_shapes: Any = None,
        args: Iterable[Any] | None = None,
        output_signature: Any = None,
        name: str | None = None,
    ) -> Self:
        """What `generator(*args)` yields, called anew for each pass; or what an iterable does.

        Types are optional, and elements are cast to them. Shapes are not needed. A source that
        has `get_state` and `set_state`, or whose iterator does, resumes through those.
        """
        types = output_types if output_signature is None else output_signature
        if isinstance(generator, Recipe):
            return cls(Nested(generator, generator._stage, types), name)
        return cls(Generated(generator, args, types), name)

    @classmethod
    def range(cls, *args: int, output_type: Any = np.int64, name: str | None = None) -> Self:
        """The numbers of Python's `range(*args)`."""
        numbers = builtins.range(*args)
        dtype = np.dtype(getattr(output_type, "as_numpy_dtype", output_type))

        def values(places: Any) -> Any:
            return (numbers.start + places * numbers.step).astype(dtype, copy=False)

        return cls(Computed(repr(numbers), len(numbers), values), name)

    @classmethod
    def list_files(
        cls,
        file_pattern: Path | Iterable[Path],
        shuffle: bool | None = None,
        seed: int | None = None,
        name: str | None = None,
    ) -> Self:
        """The paths that match a glob pattern, or several. Shuffled unless `shuffle` is False."""
        stage: Stage = Slices("list_files", folders.match_files(file_pattern))
        if shuffle is None or shuffle:
            stage = selecting.shuffle(stage, ENDLESS, Randomness(seed))
        return cls(stage, name)

    @classmethod
    def from_image_folder(cls, root: Path, name: str | None = None) -> Self:
        """(path, label) for each image under `root`, whose sorted subfolders are the classes."""
        return cls(Slices("from_image_folder", folders.labelled_images(root)), name)

    @classmethod
    def from_tfrecord(
        cls,
        filenames: Path | Iterable[Path],
        compression: str | None = None,
        *,
        compression_type: str | None = None,
        buffer_size: int | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
    ) -> Self:
        """The records of TFRecord files, as bytes. `compression` is None, "GZIP" or "ZLIB".

        With `num_parallel_reads`, that many files take turns. `buffer_size` is not needed.
        """
        method = str(compression or compression_type or "").upper()
        method = arguments.one_of(method, "compression", COMPRESSIONS)
        paths = folders.as_paths(filenames)
        if num_parallel_reads is None:
            return cls(Records(paths, method), name)
        workers = Workers(num_parallel_reads, "thread")
        read = UserFunction(partial(cls.from_tfrecord, compression=method), "from_tfrecord")
        return cls(Interleave(Slices("files", paths), read, workers.count, 1, workers, True), name)

    @classmethod
    def zip(cls, *args: Any, datasets: Any = None, name: str | None = None) -> Self:
        """Pipelines, in tuples and dicts, read in step until the shortest ends."""
        if datasets is None:
            datasets = args[0] if len(args) == 1 else args
        stages = map_components(stage_of, datasets)
        if not flatten(stages):
            raise TypeError("zip() needs at least one pipeline.")
        return cls(zipped(stages), name)


def stage_of(pipeline: Any) -> Stage:
    if not isinstance(pipeline, Recipe):
        raise TypeError(
            f"Expected a Pipeline, or for zip() a tuple or dict of them, not "
            f"{type(pipeline).__name__}. Wrap data in Pipeline.from_tensor_slices()."
        )
    return pipeline._stage
