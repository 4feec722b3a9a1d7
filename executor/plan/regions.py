"""Operators in single-assignment form.

Fluid's variables are names that any op may write again. Here each write gets a slot of its own, so
that what a step reads cannot change under it. A block becomes a region, a function from what it
captures to what it carries on, with a frame of slots for each time that it runs.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from feedline.executor import signals
from feedline.executor.plan.eager import Eager
from feedline.executor.plan.indices import place_checks
from feedline.executor.plan.ordering import runs_of
from feedline.executor.plan.segments import Hints, Segment, Stretch
from feedline.executor.plan.setting import Setting
from feedline.executor.plan.steps import NOTHING, Backward, Forward, Frame, Step
from feedline.program.backward import differentiate_body
from feedline.program.dtypes import VarType
from feedline.program.graph import Block, Gradient, Operator, Variable
from feedline.program.graph.pruning import needed_operators
from feedline.program.ops.base import product
from feedline.program.ops.control.blocks import BlockOp
from feedline.program.ops.values import Value

_SMALL = 8  # integers; enough for a shape


def has_effect(block: Block, operator: Operator) -> bool:
    """Whether an operator must run even if nothing uses its outputs."""
    writes_state = any(block.var(name).persistable for name in operator.output_arg_names)
    return writes_state or any(inner.op.has_effect for inner in block.walk([operator]))


class Numbering:
    """Turns a block's operators into steps."""

    def __init__(self, block: Block, setting: Setting) -> None:
        self.block, self.setting = block, setting
        self.size = NOTHING + 1
        # Of each name, and of each forward op's residual.
        self.slots: dict[str | Operator, int] = {"": NOTHING}
        self.free: dict[Any, int] = {}  # those that are read before any step writes them

    def define(self, name: str | Operator) -> int:
        self.slots[name], self.size = self.size, self.size + 1
        return self.slots[name]

    def use(self, name: str | Operator, may_be_empty: bool = False) -> int:
        if name in self.slots:
            return self.slots[name]
        var = self.block.find(name) if isinstance(name, str) else None
        if var is not None and not (var.persistable or var.is_data):
            may_be_empty |= var.type == VarType.LOD_TENSOR_ARRAY
            if may_be_empty:
                return NOTHING
        self.free[name] = self.define(name)
        return self.free[name]

    def steps(self, operators: Iterable[Operator]) -> list[Step]:
        steps: list[Step] = []
        for operator in operators:
            op = operator.op
            if isinstance(op, Gradient):
                step = self._backward(operator, op.forward)
            else:
                step = self._forward(operator)
            steps.append(step)
            self.setting.steps[operator].append(step)
            names = *operator.input_arg_names, *operator.output_arg_names
            if any(var.type == VarType.LOD_TENSOR_ARRAY for var in self._variables(names)):
                step.reason = step.reason or "it works on a tensor array"
        return steps

    def _variables(self, names: Iterable[str]) -> list[Variable]:
        return [var for var in map(self.block.find, names) if var is not None]

    def _defined(self, operator: Operator) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple(self.define(n) if n else NOTHING for n in ns) for ns in operator.outputs)

    def _backward(self, operator: Operator, forward: Operator) -> Step:
        upstream = operator.inputs[: forward.op.differentiable]
        inputs = tuple(tuple(map(self.use, names)) for names in upstream)
        source = self.setting.steps[forward][-1]
        assert isinstance(source, Forward)
        return Backward(operator, inputs, self._defined(operator), source, self.use(forward))

    def _forward(self, operator: Operator) -> Step:
        op, setting = operator.op, self.setting
        read, written = set(operator.input_arg_names), set(operator.output_arg_names)
        carried = written if isinstance(op, BlockOp) else ()
        inputs = tuple(tuple(self.use(n, n in carried) for n in ns) for ns in operator.inputs)
        changing = [self.slots[name] for name in (read - written) & setting.state_written]
        step = Forward(operator, inputs, self._defined(operator))
        step.reason = op.needs_host
        step.has_effect = any(inner.op.has_effect for inner in self.block.walk([operator]))
        if isinstance(op, BlockOp):
            step.body = Region(self.block.program.blocks[op.sub_block], operator, setting)
            step.borrowed = [self.use(forward) for forward in step.body.borrowed]
            step.reads += step.borrowed
            if operator.outputs[-1]:
                step.reason = step.reason or "its block writes to variables outside"
        else:
            step.changing = changing
            step.owned = [self.slots[name] for name in (written - read) & setting.state_updated]
        if operator in setting.differentiated:
            step.residual = self.define(operator)
            step.writes.append(step.residual)
        elif not (op.needs_host or op.takes_values):
            results = self._variables(operator.outputs[0]) if operator.outputs else []
            step.is_small = bool(results) and all(map(_is_small, results))
        return step


def _is_small(var: Variable) -> bool:
    return var.numpy_dtype.kind != "f" and 0 < product(var.shape) <= _SMALL and not var.persistable


class Pass:
    """Steps, and the segments that they are cut into. `kept` are the slots to leave filled."""

    def __init__(
        self, steps: list[Step], kept: Collection[int], setting: Setting, hints: Hints | None = None
    ) -> None:
        self.steps, self._kept, self._setting, self._hints = steps, set(kept), setting, hints
        used = self._kept.union(*(step.reads for step in steps))
        for step in steps:
            if isinstance(step, Backward):  # so that it can skip the gradients that nothing uses
                step.outputs = tuple(tuple(s * (s in used) for s in ss) for ss in step.outputs)
        self.inline = Stretch(steps, self._kept, setting)
        self._parts: dict[Any, Stretch] = {}
        self._exclusions = -1

    def run(self, frame: Frame) -> None:
        if self._exclusions != self._setting.exclusions:
            self._cut()
        for part in self._parts.values():
            part.run(frame)

    def _cut(self) -> None:
        setting, live, parts = self._setting, set(self._kept), []
        self._exclusions = setting.exclusions
        for run in reversed(list(runs_of(self.steps, setting.state_written))):
            kept = frozenset(s for step in run for s in (*step.reads, *step.writes) if s in live)
            key = tuple(run), kept, bool(run[0].host_reason)
            if (part := self._parts.get(key)) is None:
                part = (
                    Stretch(run, kept, setting)
                    if key[2]
                    else Segment(run, kept, setting, self._hints)
                )
            parts.append((key, part))
            live.update(*(step.reads for step in run))
        self._parts = dict(reversed(parts))


class Region:
    """The block of an operator and, if that is differentiated, the gradients of the block."""

    def __init__(self, block: Block, operator: Operator, setting: Setting) -> None:
        op = operator.op
        assert isinstance(op, BlockOp)
        own_inputs, own_results = op.inner_names(operator.inputs, operator.outputs)
        inputs, results = [*own_inputs, *operator.inputs[-1]], [*own_results, *operator.outputs[-1]]
        self.writes, self.differentiated = (
            len(operator.outputs[-1]),
            operator in setting.differentiated,
        )
        forward = needed_operators(block.ops, results, (), lambda o: has_effect(block, o))
        seeds = [f"{name}@SEED@{block.idx}.{at}" for at, name in enumerate(results)]
        backward: list[Operator] = []
        found: Mapping[str, str] = {}
        if self.differentiated:
            pairs, frozen = list(zip(results, seeds, strict=True)), setting.differentiated[operator]
            backward, found = differentiate_body(block, forward, pairs, frozen)
            backward = needed_operators(backward, [found[name] for name in inputs if name in found])
        setting.note_gradients(backward)
        _, forward = place_checks(forward, (), setting.eager.on_host)

        numbering = Numbering(block, setting)
        self.inputs = list(map(numbering.define, inputs))
        steps = numbering.steps(forward)
        self.results = list(map(numbering.use, results))
        self.seeds = list(map(numbering.define, seeds))
        gradient_steps = numbering.steps(backward)
        # A name that is given twice, as a While's condition is, has its gradient in one place.
        self.gradients = [
            numbering.use(found[name])
            if name in found and name not in inputs[at + 1 :]
            else NOTHING
            for at, name in enumerate(inputs)
        ]
        self.borrowed = {o: slot for o, slot in numbering.free.items() if isinstance(o, Operator)}
        self.size = numbering.size
        residuals = [step.residual for step in gradient_steps if isinstance(step, Backward)]
        self.forward = Pass(steps, [*self.results, *residuals], setting)
        self.backward = Pass(gradient_steps, self.gradients, setting)

    @property
    def host_reason(self) -> str:
        steps = *self.forward.steps, *self.backward.steps
        return next((f"its block has a {s.operator.type}" for s in steps if s.host_reason), "")

    def bind(self, machine: Any, step: Step, borrowed: Sequence[Value]) -> "Body":
        return Body(self, machine, step, borrowed)


class Body:
    """A region, for one run of its operator. That of a recorded operator is recorded with it."""

    def __init__(self, region: Region, machine: Any, step: Step, borrowed: Sequence[Value]) -> None:
        self._region, self._machine, self._operator = region, machine, step.operator
        self.writes, self.differentiated = region.writes, region.differentiated
        self._is_inline = not (step.host_reason and isinstance(machine, Eager))
        self._blank: Frame = [None] * region.size
        for slot, residual in zip(region.borrowed.values(), borrowed, strict=False):
            self._blank[slot] = residual

    def run(self, inputs: Sequence[Value]) -> tuple[list[Value], Frame]:
        region, frame = self._region, self._blank.copy()
        return self._call(region.forward, frame, region.inputs, inputs, region.results), frame

    def pull_back(self, frame: Frame, gradients: Sequence[Value]) -> list[Value]:
        region = self._region  # another loss may need the frame again
        return self._call(region.backward, frame.copy(), region.seeds, gradients, region.gradients)

    def _call(
        self,
        part: Pass,
        frame: Frame,
        slots: list[int],
        values: Sequence[Value],
        results: list[int],
    ) -> list[Value]:
        for slot, value in zip(slots, values, strict=True):
            frame[slot] = value
        if self._is_inline:
            part.inline.run_on(self._machine, frame)
        else:
            signals.attend_if_overdue()
            part.run(frame)
        self._machine.label = self._operator
        return [frame[slot] for slot in results]
