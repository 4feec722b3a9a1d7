"""Pipelines that start from memory, from the user's code or from other pipelines."""

import builtins
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from feedline.reader.nest import flatten
from feedline.reader.pipeline import arguments
from feedline.reader.pipeline.elements import as_array, map_components
from feedline.reader.pipeline.indexed.columns import Columns
from feedline.reader.pipeline.indexed.tables import Computed, Slices
from feedline.reader.pipeline.recipe import Recipe, stage_of
from feedline.reader.pipeline.run import Randomness
from feedline.reader.pipeline.stages.joining import zipped
from feedline.reader.pipeline.stages.mapping import UserFunction, mapped
from feedline.reader.pipeline.stages.mixing import Mix
from feedline.reader.pipeline.stages.sources import Generated, Nested, Source


class Sources(Recipe):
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
    def from_table(
        cls, table: Any, columns: Sequence[str] | None = None, name: str | None = None
    ) -> Self:
        """The rows of a DataFrame, an Arrow table or a Hugging Face dataset, as dicts."""
        return cls(Columns(table, arguments.names(columns, "columns")), name)

    @classmethod
    def from_sequence(
        cls,
        sequence: Any,
        num_parallel_calls: int | None = None,
        *,
        backend: str = "thread",
        timeout: float | None = None,
        name: str | None = None,
    ) -> Self:
        """`sequence[i]` for each i below `len(sequence)`. The other arguments are `map`'s."""
        if not (hasattr(sequence, "__len__") and hasattr(sequence, "__getitem__")):
            raise TypeError(
                f"from_sequence() needs __len__ and __getitem__, which {type(sequence).__name__} "
                "lacks. Use from_generator() for an iterable."
            )
        if hasattr(sequence, "iloc"):
            raise TypeError("[] does not give a pandas object's rows. Use from_table().")
        size = len(sequence)
        indices = Computed(f"from_sequence({size})", size, lambda places: places)
        get = UserFunction(partial(_item, sequence), f"{type(sequence).__name__}.__getitem__")
        return cls(mapped(indices, get, num_parallel_calls, True, backend, timeout), name)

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
    def zip(cls, *args: Any, datasets: Any = None, name: str | None = None) -> Self:
        """Pipelines, in tuples and dicts, read in step until the shortest ends."""
        if datasets is None:
            datasets = args[0] if len(args) == 1 else args
        stages = map_components(stage_of, datasets)
        if not flatten(stages):
            raise TypeError("zip() needs at least one pipeline.")
        return cls(zipped(stages), name)

    @classmethod
    def sample_from_datasets(
        cls,
        pipelines: Iterable[Recipe],
        weights: Sequence[float] | None = None,
        seed: int | None = None,
        stop_on_empty_dataset: bool = False,
        name: str | None = None,
    ) -> Self:
        """Each element from a pipeline drawn by weight, until all have ended, or the first has."""
        if isinstance(pipelines, Recipe):
            raise TypeError("sample_from_datasets() takes a list of pipelines, not one.")
        stages = [stage_of(pipeline) for pipeline in pipelines]
        return cls(Mix(stages, weights, Randomness(seed), bool(stop_on_empty_dataset)), name)


def _item(sequence: Any, index: Any) -> Any:
    return sequence[int(index)]
