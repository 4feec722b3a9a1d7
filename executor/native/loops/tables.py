"""What can be known in advance of a nest that takes or puts whole rows of a table."""

from collections.abc import Iterator

from feedline.executor.fusion.nest import Nest, Step
from feedline.executor.tape.sizes import generic, same

_CACHE_BYTES = 2 << 20


def distant_rows(nest: Nest) -> Iterator[int]:
    """The gathers and scatters to prefetch for: their tables are too large for the cache."""
    for number, step in enumerate(nest.body):
        if step.kind in ("gather", "scatter"):
            offset, table = nest.body[step.operands[-1]], nest.args[step.arg].buffer
            is_known = all(
                each.kind != "gather" and _is_per_row(nest, each) for each in _sources(nest, offset)
            )
            if is_known and generic(table.nbytes) > _CACHE_BYTES:
                yield number


def scattered_row(nest: Nest) -> int | None:
    """The `index` step that picks a whole row for every scatter, if there is one."""
    offsets = [nest.body[step.operands[-1]] for step in nest.body if step.kind == "scatter"]
    indices = {offset.operands[0] for offset in offsets}
    if len(indices) != 1 or len(nest.shape) - 1 in nest.merged_axes:
        return None
    is_per_row = all(_is_per_row(nest, each) for each in _sources(nest, offsets[0]))
    return indices.pop() if is_per_row else None


def _sources(nest: Nest, step: Step) -> list[Step]:
    """The step, and all that its value comes from."""
    needed = set(step.operands)
    for number in reversed(range(len(nest.body))):
        if number in needed:
            needed.update(nest.body[number].operands)
    return [step, *(nest.body[number] for number in needed)]


def _is_per_row(nest: Nest, step: Step) -> bool:
    if step.kind in ("load", "gather"):
        return same(nest.args[step.arg].strides[-1], 0)
    return step.kind != "uniform"
