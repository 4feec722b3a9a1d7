"""Checks the labels of sequences, whose padding may hold anything."""

from feedline.program.ops.base import Array, Context, LoD
from feedline.program.ops.sequence.padding import unpadded
from feedline.program.ops.spans import Spans


def tags_of(parts: Spans, label: Array, lod: LoD, is_padded: bool) -> Array:
    """One label for each row of the sequences."""
    if is_padded:
        label = unpadded(parts, label)
    else:
        parts.require_same(lod, "the label")
    if label.size != parts.rows:
        raise ValueError(f"got {label.size} labels for {parts.rows} steps")
    return label.reshape(parts.rows).astype("int64", copy=False)


def check_tags(ctx: Context, tags: Array, count: int) -> None:
    ctx.machine.check_range(_refuse_unknown, tags, count, None)


def _refuse_unknown(tags: Array, count: int, ignored: None) -> None:
    if (wrong := tags[(tags < 0) | (tags >= count)]).size:
        raise ValueError(f"a label is {wrong[0]}, but the classes go from 0 to {count - 1}")
