"""Stages that put elements together, or take them apart."""

from collections.abc import Sequence
from typing import Any, Self

from feedline.reader.pipeline.arguments import integer
from feedline.reader.pipeline.parallel.pools import Workers
from feedline.reader.pipeline.recipe import Function, Recipe
from feedline.reader.pipeline.stages.batching import Batch, Unbatch
from feedline.reader.pipeline.stages.grouping import Buckets
from feedline.reader.pipeline.stages.interleave import Interleave
from feedline.reader.pipeline.stages.mapping import UserFunction
from feedline.reader.pipeline.stages.packing import Pack
from feedline.reader.pipeline.stages.windows import KeyedWindows, Listed, Window


class Batches(Recipe):
    def batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Self:
        """Stack each component along a new first axis. It is one copy, so it is never parallel."""
        return self._then(Batch(self._stage, batch_size, drop_remainder), name)

    def padded_batch(
        self,
        batch_size: int,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Self:
        """Like batch, but pad each axis at its end: to a given size, or for None to the longest."""
        padding = padded_shapes, padding_values
        return self._then(Batch(self._stage, batch_size, drop_remainder, padding), name)

    def bucket_by_sequence_length(
        self,
        element_length_func: Function,
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        padded_shapes: Any = None,
        padding_values: Any = None,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Self:
        """Padded batches of similar lengths. A boundary is the least length of the next bucket."""
        stage = Buckets(
            self._stage,
            UserFunction.of(element_length_func, "bucket_by_sequence_length"),
            bucket_boundaries,
            bucket_batch_sizes,
            None if no_padding else (padded_shapes, padding_values),
            pad_to_bucket_boundary and not no_padding,
            drop_remainder,
        )
        return self._then(stage, name)

    def unbatch(self, name: str | None = None) -> Self:
        return self._then(Unbatch(self._stage), name)

    def pack(
        self,
        length: int,
        *,
        separator: Any = None,
        mark_boundaries: bool = False,
        padding_values: Any = 0,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Self:
        """Join sequences, each followed by `separator`, and cut them into rows of `length`.

        `mark_boundaries` adds "segment_ids", which number a row's documents from 1, and
        "positions" within each. The last row is padded, or with `padding_values=None` left short.
        """
        size, marks = integer(length, "length", minimum=1), bool(mark_boundaries)
        stage = Pack(self._stage, size, separator, marks, padding_values, drop_remainder)
        return self._then(stage, name)

    def window(
        self,
        size: int,
        shift: int | None = None,
        stride: int = 1,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Self:
        """Pipelines of `size` elements that are `stride` apart, starting every `shift` elements."""
        size, stride = integer(size, "size", minimum=1), integer(stride, "stride", minimum=1)
        shift = size if shift is None else integer(shift, "shift", minimum=1)
        stage = Window(self._stage, size, shift, stride, bool(drop_remainder), self._listed)
        return self._then(stage, name)

    def group_by_window(
        self,
        key_func: Function,
        reduce_func: Function,
        window_size: int | None = None,
        window_size_func: Function | None = None,
        name: str | None = None,
    ) -> Self:
        """The pipelines that `reduce_func(key, window)` makes. A window's elements share a key."""
        if (window_size is None) == (window_size_func is None):
            raise ValueError("group_by_window() needs either window_size or window_size_func.")
        size = window_size_func or integer(window_size, "window_size", minimum=1)
        key = UserFunction.of(key_func, "group_by_window")
        windows = KeyedWindows(self._stage, key, size, self._listed)
        reduce = UserFunction.of(reduce_func, "group_by_window")
        return self._then(Interleave(windows, reduce, 1, 1, Workers(None, "thread"), True), name)

    @classmethod
    def _listed(cls, elements: Sequence[Any]) -> Self:
        return cls(Listed(elements))
