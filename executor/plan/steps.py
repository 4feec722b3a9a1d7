"""One operator, reading and writing numbered slots. This is where kernels are called."""

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from feedline.executor.cpu.device import HOST
from feedline.executor.plan.eager import Eager
from feedline.executor.plan.leaves import Packed
from feedline.executor.tape.symbols import NotTraceable
from feedline.program.errors import EnforceNotMet, op_error
from feedline.program.graph import Operator
from feedline.program.graph.operator import as_arguments, by_slot
from feedline.program.ops.base import Array, Context, Spec, Table
from feedline.program.ops.sparse import SparseRows
from feedline.program.ops.values import (
    Known,
    TensorArray,
    Value,
    WithLoD,
    array_of,
    lod_of,
    with_lod,
    zeros_like,
)

Slots = tuple[tuple[int, ...], ...]  # for each of an op's arguments
Frame = list[Value]  # the value in each slot
NOTHING = 0  # the slot that is never written


class Residual(NamedTuple):
    """What a forward step leaves for its gradient, whatever happens to its variables later."""

    context: Context
    results: list[list[Value]]
    arguments: list[list[Value]]


class Step:
    """Subclasses give `_run`."""

    def __init__(self, operator: Operator, inputs: Slots, outputs: Slots) -> None:
        self.operator, self.inputs, self.outputs = operator, inputs, outputs
        self.reads = [slot for slots in inputs for slot in slots if slot]
        self.writes = [slot for slots in outputs for slot in slots if slot]
        self.body: Any = None  # the region of its block
        self.reason = ""  # why it cannot be recorded
        self.is_small = False  # whether it makes a few integers, and may do so on the host
        self.has_effect = False  # that a user sees, so that their order is kept
        self.steady = True  # see `Context.steady`

    @property
    def host_reason(self) -> str:
        return self.reason or (self.body.host_reason if self.body else "")

    def run(self, machine: Any, frame: Frame) -> None:
        machine.label = self.operator
        try:
            results = self._run(machine, frame)
        except (NotTraceable, MemoryError, EnforceNotMet):
            raise
        except Exception as error:
            cause = self._explain(frame, error)
            raise op_error(self.operator.type, self.operator.origin, cause) from error
        for slots, values in zip(self.outputs, results, strict=True):
            for slot, value in zip(slots, values, strict=False):
                if slot:
                    frame[slot] = value

    def _run(self, machine: Any, frame: Frame) -> list[list[Value]]:
        raise NotImplementedError

    def _explain(self, frame: Frame, error: Exception) -> str:
        return str(error)


class Forward(Step):
    def __init__(self, operator: Operator, inputs: Slots, outputs: Slots) -> None:
        super().__init__(operator, inputs, outputs)
        self.residual = NOTHING  # its slot, if the op is differentiated
        self.borrowed: Sequence[int] = ()  # the residuals that gradients in its block need
        self.changing: Sequence[int] = ()  # inputs that another step overwrites
        self.owned: Sequence[int] = ()  # outputs that another step overwrites
        self._heirs: dict[tuple[int, int], list[tuple[int, int]]] = {}

    def _run(self, machine: Any, frame: Frame) -> list[list[Value]]:
        op = self.operator.op
        given = [[frame[slot] for slot in slots] for slots in self.inputs]
        if self.is_small and all(type(value) is Known for group in given for value in group):
            try:
                tables = [[value.table for value in group] for group in given]
                made = machine.derive(self._compute_on_host, tables, fixed=True)
                return [list(map(Known, group)) for group in made]
            except _Draws:
                self.is_small = False
        lods = [list(map(lod_of, group)) for group in given]
        context = Context(machine, as_arguments(op.inputs, lods))
        context.steady = self.steady
        if self.body:
            context.body = self.body.bind(machine, self, [frame[slot] for slot in self.borrowed])
        arguments = given if op.takes_values else self._unwrapped(context, given)
        results = by_slot(op.outputs, op.compute(context, *as_arguments(op.inputs, arguments)))
        if self.changing or self.owned:
            self._separate(machine, frame, results)
        if self.residual:
            frame[self.residual] = Residual(context, results[: op.differentiable], arguments)
        if context.out_lod is None and (op.takes_values or not any(map(any, lods))):
            return results
        return self._with_lods(context.out_lod, given, results)

    def _compute_on_host(self, tables: list[list[Table]]) -> list[list[Table]]:
        op = self.operator.op
        context = Context(_REPEATABLE, as_arguments(op.inputs, [[()] * len(g) for g in tables]))
        results = by_slot(op.outputs, op.compute(context, *as_arguments(op.inputs, tables)))
        return [[HOST.xp.asarray(array_of(_REPEATABLE, x)) for x in group] for group in results]

    def _unwrapped(self, context: Context, given: list[list[Value]]) -> list[list[Array]]:
        known, op = [], self.operator.op

        def unwrap(value: Value) -> Array:
            if op.takes_none if value is None else op.takes_sparse and type(value) is SparseRows:
                return value
            array = array_of(context.machine, value)
            if type(value) is Known:
                known.append((array, value.table))
            return array

        context.known = known
        return [list(map(unwrap, group)) for group in given]

    def _separate(self, machine: Any, frame: Frame, results: list[list[Value]]) -> None:
        """A kernel may return a view of its input, so copy where an update would reach both."""
        states = [array_of(machine, frame[slot]) for slot in self.changing]
        for slots, values in zip(self.outputs, results, strict=True):
            for at, (slot, value) in enumerate(zip(slots, values, strict=False)):
                array = value.array if type(value) is WithLoD else value
                shares = hasattr(array, "dtype") and any(
                    machine.xp.may_share_memory(array, state) for state in states
                )
                if shares or slot in self.owned:
                    values[at] = with_lod(array_of(machine, value).copy(), lod_of(value))

    def _with_lods(
        self, own: Any, given: list[list[Value]], results: list[list[Value]]
    ) -> list[list[Value]]:
        if own is not None:
            names = self.operator.output_names
            lods = [own.get(name, ()) if isinstance(own, dict) else own for name in names]
            return [[with_lod(x, lod) for x in xs] for xs, lod in zip(results, lods, strict=True)]
        results = list(map(list, results))
        for group, values in enumerate(given):
            for at, value in enumerate(values):
                for slot, position in self._heirs_of(group, at) if lod_of(value) else ():
                    for result in results[slot][position : position + 1]:
                        if getattr(result, "shape", ())[:1] == value.array.shape[:1]:
                            results[slot][position] = WithLoD(result, value.lod)
        return results

    def _heirs_of(self, group: int, at: int) -> list[tuple[int, int]]:
        """The outputs that get an input's LoD: by the op's shape rule, their level follows its."""
        if (group, at) not in self._heirs:
            specs = list(map(list, self.operator.specs))
            try:
                before = self._inferred(specs)
                specs[group][at] = specs[group][at]._replace(lod_level=64)
                after = self._inferred(specs)
            except (ValueError, LookupError):
                before = after = []
            self._heirs[group, at] = [
                (slot, position)
                for slot, groups in enumerate(zip(before, after, strict=True))
                for position, (old, new) in enumerate(zip(*groups, strict=True))
                if old.lod_level != new.lod_level
            ]
        return self._heirs[group, at]

    def _inferred(self, specs: list[list[Spec]]) -> list[list[Spec]]:
        op = self.operator.op
        return by_slot(op.outputs, op.infer(*as_arguments(op.inputs, specs))) if op.outputs else []

    def _explain(self, frame: Frame, error: Exception) -> str:
        """The shape rule, given the real shapes, usually says more than NumPy did."""
        if not self.operator.op.takes_values and TensorArray in [
            type(frame[s]) for s in self.reads
        ]:
            return "it takes tensors, but got a tensor array. Use array_read to get an item."
        specs = [[_spec_of(frame[slot]) for slot in slots] for slots in self.inputs]
        if self.body or not self.reads or not all(map(all, specs)):
            return str(error)
        try:
            self._inferred(specs)
        except ValueError as misfit:
            error = misfit
        pairs = zip(self.operator.input_arg_names, (s for ss in specs for s in ss), strict=True)
        inputs = ", ".join(dict.fromkeys(f"{name}: {s.dtype}{list(s.shape)}" for name, s in pairs))
        return f"{error}\n  Its inputs were {inputs}"


def _spec_of(value: Value) -> Any:
    array = value[0] if type(value) in (WithLoD, Known) else value
    return Spec(array.shape, array.dtype, len(lod_of(value))) if hasattr(array, "dtype") else None


class Backward(Step):
    """Its inputs are the gradients of the forward step's results."""

    def __init__(
        self, operator: Operator, inputs: Slots, outputs: Slots, forward: Forward, residual: int
    ) -> None:
        super().__init__(operator, inputs, outputs)
        self.forward, self.residual = forward, residual
        self.reads.append(residual)

    @property
    def host_reason(self) -> str:
        return self.reason or self.forward.host_reason

    def _run(self, machine: Any, frame: Frame) -> list[list[Value]]:
        op, residual = self.forward.operator.op, frame[self.residual]
        context, results, arguments = (
            residual.open(machine) if type(residual) is Packed else residual
        )
        context.needs = list(map(any, self.outputs))
        if self.forward.body:
            context.body = self.forward.body.bind(machine, self, ())
        upstream = [
            [
                zeros_like(machine, y) if frame[slot] is None else array_of(machine, frame[slot])
                for slot, y in zip(slots, ys, strict=True)
            ]
            for slots, ys in zip(self.inputs, results, strict=True)
        ]
        dy, y = (tuple(as_arguments(op.outputs[: len(results)], x)) for x in (upstream, results))
        dy, y = (dy, y) if len(results) > 1 else (dy[0], y[0])
        found = by_slot(op.inputs, op.grad(context, dy, y, *as_arguments(op.inputs, arguments)))
        return [
            [
                zeros_like(machine, x) if slot and gradient is None else gradient
                for slot, x, gradient in zip(slots, xs, gradients or [None] * len(xs), strict=False)
            ]
            for slots, xs, gradients in zip(self.outputs, arguments, found, strict=True)
        ]


class _Draws(NotTraceable):
    pass


class _Repeatable(Eager):
    """For work on Known values, which a recording may do only once."""

    def uniform(self, shape: object) -> NoReturn:
        raise _Draws

    def generator(self, seed: int) -> NoReturn:
        raise _Draws


_REPEATABLE = _Repeatable(HOST)
