"""Cuts steps into segments and host steps, with as few cuts through the backward pass as can be.

A cut between an op and its gradient makes the op's values leave one recording and enter another.
So host steps that can come before the whole network, such as a `Switch` on the learning rate, or
after it, such as a metric, are moved there.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from feedline.executor.plan.steps import Backward, Forward, Step


def runs_of(steps: Sequence[Step], state: Collection[str]) -> Iterator[list[Step]]:
    """Each is one host step, or steps to record together. `state` is what steps overwrite."""
    run: list[Step] = []
    slots: set[int] = set()
    borrows = overwrites = False
    for step in _reordered(steps, state) if any(step.host_reason for step in steps) else steps:
        # A residual from another recording may be a view of state, which this one cannot know.
        is_foreign = isinstance(step, Backward) and step.residual not in slots
        writes_state = any(name in state for name in step.operator.output_arg_names)
        clash = (is_foreign and overwrites) or (writes_state and borrows)
        if run and (step.host_reason or run[0].host_reason or clash):
            yield run
            run, slots, borrows, overwrites = [], set(), False, False
        run.append(step)
        borrows |= isinstance(step, Backward) and step.residual not in slots
        overwrites |= writes_state
        slots.update(step.writes)
    if run:
        yield run


def _reordered(steps: Sequence[Step], state: Collection[str]) -> list[Step]:
    before = _dependencies(steps, state)
    follows_network: set[Step] = set()
    for step in steps:
        in_network = isinstance(step, Backward) or (isinstance(step, Forward) and step.residual)
        if in_network or not follows_network.isdisjoint(before[step]):
            follows_network.add(step)
    early = {step for step in steps if step.host_reason and step not in follows_network}
    leads_to_gradient: set[Step] = {step for step in steps if isinstance(step, Backward)}
    for step in reversed(steps):
        for group in early, leads_to_gradient:
            if step in group:
                group |= before[step]
    late = {s for s in steps if s.host_reason and s not in early and s not in leads_to_gradient}
    for step in steps:
        if not late.isdisjoint(before[step]):
            late.add(step)
    return sorted(steps, key=lambda step: (step in late) - (step in early))


def _dependencies(steps: Sequence[Step], state: Collection[str]) -> dict[Step, set[Step]]:
    """For each step, those that must come before it."""
    writers: dict[int | str, Step] = {}  # by slot, and by the name of state
    readers: dict[str, set[Step]] = defaultdict(set)
    before: dict[Step, set[Step]] = {}
    last_effect: set[Step] = set()
    last_check: set[Step] = set()
    for step in steps:
        read = [name for name in step.operator.input_arg_names if name in state]
        written = [name for name in step.operator.output_arg_names if name in state]
        sources = (*step.reads, *read, *written)
        before[step] = found = {writers[source] for source in sources if source in writers}
        found |= last_check  # which must fail before anything is changed
        if not step.operator.outputs:
            last_check = {step}
        if step.has_effect:
            found |= last_effect
            last_effect = {step}
        for name in written:
            found |= readers.pop(name, set())
        for name in read:
            readers[name].add(step)
        writers.update(dict.fromkeys((*step.writes, *written), step))
    return before
