"""Data parallelism: every place takes a batch, their gradients are averaged, one update follows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from feedline.executor.devices import Array, Device, DeviceBatch
from feedline.executor.plan.fetching import fetched, merged
from feedline.executor.plan.packing import Layout, Pack, Unpack
from feedline.executor.plan.plan import Call, Plan, Request, values_of
from feedline.executor.plan.routine import Routine, State
from feedline.executor.scope import Scope, StoredTensor
from feedline.program.graph import Block, Operator, Parameter, Role
from feedline.program.ops.values import Value

_FLAT = "@GRADIENTS@"

Piece = tuple[Value, Device]  # one place's part of a fetch


class ParallelPlan(Plan):
    """The first place leads: it works in the user's scope and is the only one to update it.

    The others borrow its state before each step, so a load or a `set` is never missed.
    """

    checks_in_step = False  # or the first place would have changed its state by then
    carries_statistics = False  # for places that cannot borrow them

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        local, update, later, self.layout = _split(self._whole, self.carries_statistics)
        self._averaged = self.layout.averaged
        late = [name for name in dict.fromkeys(self.fetches) if name in later]
        self._carried = self._routine(update, (), late).missing
        early = list(dict.fromkeys([*(n for n in self.fetches if n not in later), *self._carried]))
        self._update = self._routine(update, self._carried, late)
        on_device = {
            device: self._routine(
                local, self.intake.names, early, device, self._update.state_written
            )
            for device in {*request.devices}
        }
        self._replicas = [(on_device[device], Scope()) for device in request.devices]
        self._staging: Array = None  # for gradients on their way from another device

    def _state_in(self, scope: Scope) -> tuple[State, State]:
        return self._replicas[0][0].state_in(scope), self._update.state_in(scope)

    def _step(self, call: Call, state: Any, batches: list[DeviceBatch]) -> list[Any]:
        replicas, (lead, updated) = self._replicas[: len(batches)], state
        states = [lead, *(_borrowed(routine, own, lead) for routine, own in replicas[1:])]
        pieces: dict[str, list[Piece]] = {}
        for (routine, _), its_state, batch in zip(replicas, states, batches, strict=True):
            with routine.device.active():
                values = routine.run(its_state, values_of(batch))
            for name, value in zip(routine.outputs, values, strict=True):
                pieces.setdefault(name, []).append((value, routine.device))
        with self.device.active():
            if _FLAT in pieces:
                self._average(self._total(pieces[_FLAT]), len(replicas))
            values = self._update.run(updated, [pieces[name][0][0] for name in self._carried])
        for name, value in zip(self._update.outputs, values, strict=True):
            pieces[name] = [(value, self.device)] * len(replicas)
        if call.merged:
            return [merged(name, pieces[name], call.as_numpy) for name in self.fetches]
        return [[fetched(n, *piece, call.as_numpy) for piece in pieces[n]] for n in self.fetches]

    def _total(self, gradients: list[Piece]) -> Array:
        """The first place's buffer, with the others' gradients added to it."""
        total = gradients[0][0]
        summed = total[: self._averaged]
        for flat, device in gradients[1:]:
            if device is not self.device:
                if self._staging is None:
                    self._staging = self.device.xp.empty_like(total)
                self.device.write(self._staging, flat, device)
                flat = self._staging
            summed += flat[: self._averaged]
        return total

    def _average(self, total: Array, places: int) -> None:
        """Places count alike, whatever their rows."""
        if places > 1:
            gradients = total[: self._averaged]
            gradients *= 1 / places


def _split(
    whole: Routine, with_statistics: bool
) -> tuple[list[Operator], list[Operator], set[str], Layout]:
    """Cut at the parameters' gradients: each place's part, the update, and what that writes."""
    block, gradients = whole.block, _gradients(whole)
    local: list[Operator] = []
    update: list[Operator] = []
    later = set(gradients)
    for operator in whole.operators:
        _refuse_training_inside(block, operator)
        follows = not later.isdisjoint(operator.input_arg_names)
        if operator.role is Role.OPTIMIZE or (follows and operator.role is not Role.BACKWARD):
            update.append(operator)
            later.update(operator.output_arg_names)
        else:
            local.append(operator)
    layout = _layout(block, gradients, update, local if with_statistics else [])
    if gradients:
        model, flat, names = next(iter(gradients.values())), ((_FLAT,),), (layout.names,)
        local.append(replace(model, op=Pack(layout=layout), inputs=names, outputs=flat))
        update.insert(0, replace(model, op=Unpack(layout=layout), inputs=flat, outputs=names))
    return local, update, later, layout


def _refuse_training_inside(block: Block, operator: Operator) -> None:
    _, *inside = block.walk([operator])
    if {Role.BACKWARD, Role.OPTIMIZE} <= {inner.role for inner in inside}:
        raise NotImplementedError(
            "A minimize() inside a branch or a loop cannot run on several places, which might "
            "disagree about it. Call backward() outside, and only apply_gradients() inside.\n"
            f"  The block was made at {operator.origin}"
        )


def _gradients(whole: Routine) -> dict[str, Operator]:
    """The parameters' gradients that the routine has a use for, and what computes them."""
    used = {name for operator in whole.operators for name in operator.input_arg_names}
    return {
        name: operator
        for operator in whole.operators
        if operator.role is Role.BACKWARD
        for name in operator.output_arg_names
        if name in used or name in whole.outputs
        if isinstance(whole.block.vars.get(_owner(name)), Parameter)
    }


def _owner(gradient: str) -> str:
    return re.sub(r"@GRAD(_\d+)?$", "", gradient)


def _layout(
    block: Block, gradients: Iterable[str], update: Sequence[Operator], local: Sequence[Operator]
) -> Layout:
    specs = {name: block.vars[name].spec for name in gradients}
    lazy = {o.inputs[0][0] for o in block.walk(update) if getattr(o.op, "lazy_mode", False)}
    written = [block.vars[name] for operator in local for name in operator.output_arg_names]
    statistics = {
        var.name: var.spec
        for var in written
        if var.persistable and var.numpy_dtype.kind == "f" and min(var.shape) > 0
        if var.name not in specs
    }
    return Layout(specs, tuple(name for name in specs if _owner(name) in lazy), statistics)


def _borrowed(routine: Routine, own: Scope, lead: State) -> State:
    """A place's state: the lead's, or a copy in `own` of what it writes or cannot reach."""

    def borrow(name: str, source: StoredTensor) -> StoredTensor:
        if source.device is routine.device and name not in routine.state_written:
            return source
        copy = own.var(name)
        copy.assign(source.array, routine.device, source.device)
        copy.offsets = source.offsets
        return copy

    read = list(map(borrow, routine.state_read, lead[0]))
    return read, list(map(own.var, routine.state_written))
