"""A list of operators with its data flow worked out, and the loop that calls their kernels."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.executor.devices import Array
from feedline.executor.tape.ir import NotTraceable
from feedline.executor.timing import follow_steps
from feedline.program.errors import op_error
from feedline.program.graph import Block, Operator
from feedline.program.graph.operator import as_arguments, by_slot
from feedline.program.ops.base import Context, LoD, Machine, Spec
from feedline.program.ops.gradient import Gradient
from feedline.program.ops.sparse import SparseRows
from feedline.reader.telemetry import timeline


class Step(NamedTuple):
    operator: Operator
    needs: tuple[bool, ...]  # whether each output slot is used
    last_uses: tuple[str, ...]  # values to let go of afterwards
    changing: tuple[str, ...]  # inputs that another step updates in place
    owned: tuple[str, ...]  # outputs that a later step updates in place
    keeps_context: bool  # for its gradient


class Routine:
    """Computes `outputs` from `inputs` and from state, the persistable variables."""

    def __init__(
        self,
        block: Block,
        operators: Sequence[Operator],
        given: Collection[str],
        outputs: Sequence[str],
    ) -> None:
        self.block = block
        self.outputs = tuple(outputs)
        written = (name for operator in operators for name in operator.output_arg_names)
        self.state_written = tuple(dict.fromkeys(filter(self._is_state, written)))
        self.steps, required = self._schedule(operators)
        self.inputs = tuple(name for name in given if name in required)
        self.state_read = tuple(sorted(filter(self._is_state, required.difference(given))))
        self.missing = sorted(required.difference(given, self.state_read))
        self.state_resized = tuple(  # results that are kept in the scope, a row for each sample
            name
            for name in self.state_written
            if name not in self.state_read and -1 in block.vars[name].shape
        )

    def _is_state(self, name: str) -> bool:
        return name in self.block.vars and self.block.vars[name].persistable

    def _schedule(self, operators: Sequence[Operator]) -> tuple[list[Step], set[str]]:
        """The steps, and the values that must exist before the first."""
        differentiated = {o.op.forward for o in operators if isinstance(o.op, Gradient)}
        live = {*self.outputs, *self.state_written}
        updated: set[str] = set()
        steps = []
        for operator in reversed(operators):
            inputs, outputs = operator.input_arg_names, operator.output_arg_names
            changing = set(inputs).intersection(self.state_written).difference(outputs)
            steps.append(
                Step(
                    operator,
                    needs=tuple(not live.isdisjoint(names) for names in operator.outputs),
                    last_uses=tuple({*inputs, *outputs} - live),
                    changing=tuple(changing),
                    owned=tuple(updated.intersection(outputs).difference(inputs)),
                    keeps_context=operator in differentiated,
                )
            )
            live.difference_update(outputs)
            live.update(inputs)
            updated.update(set(inputs).intersection(outputs, self.state_written))
        return steps[::-1], live

    def run(self, machine: Machine, values: dict[str, Array], lods: dict[str, LoD]) -> None:
        """Add the outputs and the new state to `values`, and their offsets to `lods`."""
        steps = self.run_steps(machine, values, lods)
        if timeline.active and machine.on_host:  # on a GPU the host would time only the launches
            follow_steps(steps)
        for _ in steps:
            pass

    def run_steps(
        self, machine: Machine, values: dict[str, Array], lods: dict[str, LoD]
    ) -> Iterator[Operator]:
        """The same, yielding each operator just before it runs."""
        lods.update({name: tuple(map(np.asarray, lod)) for name, lod in lods.items()})
        frame = _Frame(self.block, machine, values, lods)
        with np.errstate(all="ignore"):  # as in Paddle and on a GPU, overflow gives inf quietly
            for step in self.steps:
                yield step.operator
                frame.execute(step)
        for name in self.outputs:
            values[name] = frame.dense(values[name])
        lods.update({name: tuple(tuple(t.tolist()) for t in lod) for name, lod in lods.items()})


class _Frame:
    """One run of a routine."""

    def __init__(
        self, block: Block, machine: Machine, values: dict[str, Array], lods: dict[str, LoD]
    ) -> None:
        self.block, self.machine, self.values, self.lods = block, machine, values, lods
        self.forward_runs: dict[Operator, tuple[Context, Any, list[Any]]] = {}

    def execute(self, step: Step) -> None:
        operator = step.operator
        try:
            if isinstance(operator.op, Gradient):
                self._backward(step, operator.op.forward)
            else:
                self._forward(step)
        except (NotTraceable, MemoryError):
            raise
        except Exception as error:
            raise op_error(
                operator.type, operator.origin, self._explain(operator, error)
            ) from error
        for name in step.last_uses:
            self.values.pop(name, None)

    def _forward(self, step: Step) -> None:
        operator, lods = step.operator, self.lods
        op = operator.op
        get = self.values.__getitem__ if op.takes_sparse else self._dense_value
        arguments = as_arguments(op.inputs, [list(map(get, names)) for names in operator.inputs])
        offsets = [[lods.get(name, ()) for name in names] for names in operator.inputs]
        context = Context(self.machine, as_arguments(op.inputs, offsets))
        results = by_slot(op.outputs, op.compute(context, *arguments))
        if lods or context.out_lod:
            self._pass_on_lod(operator, results, context.out_lod)
        self._store(step, results)
        if step.keeps_context:
            self.forward_runs[operator] = context, results[: op.differentiable], arguments

    def _backward(self, step: Step, forward: Operator) -> None:
        """Differentiate at the values that the forward op saw, whatever has their names now."""
        context, results, arguments = self.forward_runs[forward]
        context.needs = step.needs
        slots, zeros = forward.op.outputs[: len(results)], self.machine.xp.zeros_like
        upstream = [
            [self._dense_value(n) if n else zeros(y) for n, y in zip(names, ys, strict=True)]
            for names, ys in zip(step.operator.inputs, results, strict=False)
        ]
        dy, y = (tuple(as_arguments(slots, each)) for each in (upstream, results))
        dy, y = (dy, y) if len(slots) > 1 else (dy[0], y[0])
        gradients = forward.op.grad(context, dy, y, *arguments)
        self._store(step, by_slot(step.operator.op.outputs, gradients))

    def _store(self, step: Step, results: list[list[Array]]) -> None:
        """A kernel may return a view of its input, so copy where an update would reach both."""
        values, xp = self.values, self.machine.xp
        for names, group in zip(step.operator.outputs, results, strict=True):
            for name, value in zip(names, group, strict=False):
                if not name:
                    continue
                if name in step.owned:
                    value = self.dense(value).copy()
                elif not isinstance(value, SparseRows):
                    for state in step.changing:
                        if xp.may_share_memory(value, values[state]):
                            value = value.copy()
                values[name] = value

    def _pass_on_lod(self, operator: Operator, results: list[list[Array]], own: Any) -> None:
        """An output that has as many rows as an input holds the same sequences."""
        carriers = [name for name in operator.input_arg_names if self.lods.get(name)]
        for slot, names, group in zip(
            operator.output_names, operator.outputs, results, strict=True
        ):
            for name, value in zip(names, group, strict=False):
                var = self.block.vars.get(name)
                if own is not None:
                    self.lods[name] = own.get(slot, ()) if isinstance(own, dict) else own
                    continue
                for carrier in carriers:
                    # Scripts feed sequences to variables that they declared without a LoD level.
                    declared = var is not None and (
                        var.lod_level
                        or (not self.block.vars[carrier].lod_level and var.shape[0] < 0)
                    )
                    if declared and value.shape[:1] == (self.lods[carrier][-1][-1],):
                        self.lods[name] = self.lods[carrier]
                        break

    def _dense_value(self, name: str) -> Array:
        return self.dense(self.values[name])

    def dense(self, value: Array) -> Array:
        return value.dense(self.machine.xp) if isinstance(value, SparseRows) else value

    def _explain(self, operator: Operator, error: Exception) -> str:
        """The shape rule, given the real shapes, usually says more than NumPy did."""
        specs = {
            name: Spec(value.shape, value.dtype, len(self.lods.get(name, ())))
            for name, value in self.values.items()
            if name in operator.input_arg_names and hasattr(value, "shape")
        }
        try:
            groups = [[specs[name] for name in names] for names in operator.inputs]
            operator.op.infer(*as_arguments(operator.op.inputs, groups))
        except ValueError as misfit:
            error = misfit
        except KeyError:
            pass
        inputs = ", ".join(f"{name}: {s.dtype}{list(s.shape)}" for name, s in specs.items())
        return f"{error}\n  Its inputs were {inputs}"
