"""Range checks for indices whose bounds `Op.index_range` cannot give."""

import functools

from feedline.program.ops.base import Array, Context, Table


def check_indices(ctx: Context, indices: Array, size: int, what: str) -> None:
    """They must be from 0 to size - 1. On a GPU they go unchecked, as that would stall the step."""
    if ctx.machine.on_host:
        ctx.machine.check_range(functools.partial(_verify, what), indices, size, None)


def _verify(what: str, values: Table, size: int, ignored: None) -> None:
    if (bad := values[(values < 0) | (values >= size)]).size:
        raise ValueError(f"{what} is {bad[0]}, but only 0 to {size - 1} are valid. Fix the data.")
