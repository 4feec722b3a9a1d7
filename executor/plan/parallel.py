"""Data parallelism: every place takes a batch, their gradients are averaged, one update follows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.executor.cpu.device import HOST
from feedline.executor.devices import Array, Device, DeviceBatch
from feedline.executor.plan.packing import Layout, Pack, Unpack
from feedline.executor.plan.plan import Plan, Request, fetched
from feedline.executor.plan.routine import Routine
from feedline.executor.plan.runner import Runner
from feedline.executor.scope import Scope
from feedline.program.graph import Block, Operator, Parameter, Role
from feedline.program.ops.base import LoD

_FLAT = "@GRADIENTS@"

Piece = tuple[Array, LoD, Device]  # one place's part of a fetch


class ParallelPlan(Plan):
    """The first place leads: it works in the user's scope and is the only one to update it.

    The others borrow its state before each step, so a load or a `set` is never missed.
    """

    carries_statistics = False  # for places that cannot borrow them

    def _build(self, whole: Routine, request: Request) -> None:
        local, update, self.layout = _split(whole, self.intake.names, self.carries_statistics)
        self._averaged = self.layout.averaged
        self._positions = [self.intake.names.index(name) for name in local.inputs]
        self._replicas = [
            Runner(local, device, self.scope.new_scope() if position else self.scope)
            for position, device in enumerate(request.devices)
        ]
        self._update = Runner(update, self.device, self.scope)
        self._staging: Array = None  # for gradients on their way from another device

    def _prepare(self) -> None:
        self._replicas[0].prepare()
        self._update.prepare()

    def _step(self, batches: list[DeviceBatch], as_numpy: bool, merged: bool) -> list[Any]:
        replicas = self._replicas[: len(batches)]
        for replica in replicas[1:]:
            _borrow_state(replica, self.scope)
        pieces: dict[str, list[Piece]] = {}
        for replica, batch in zip(replicas, batches, strict=True):
            with replica.device.active():
                arrays, lods = self._run_on(replica, batch)
            for name, array in zip(replica.routine.outputs, arrays, strict=True):
                pieces.setdefault(name, []).append(
                    (array, (lods or {}).get(name, ()), replica.device)
                )
        with self.device.active():
            if _FLAT in pieces:
                self._average(self._total(pieces[_FLAT]), len(replicas))
            update = self._update.routine
            arrays, _ = self._update.run([pieces[name][0][0] for name in update.inputs])
        for name, array in zip(update.outputs, arrays, strict=True):
            pieces[name] = [(array, (), self.device)] * len(replicas)
        if merged:
            return [fetched(n, *_merged(n, pieces[n]), HOST, as_numpy) for n in self.fetches]
        return [[fetched(n, *piece, as_numpy) for piece in pieces[n]] for n in self.fetches]

    def _total(self, gradients: list[Piece]) -> Array:
        """The first place's buffer, with the others' gradients added to it."""
        total = gradients[0][0]
        summed = total[: self._averaged]
        for flat, _, device in gradients[1:]:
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
    whole: Routine, given: Sequence[str], with_statistics: bool
) -> tuple[Routine, Routine, Layout]:
    """Cut a routine at the parameters' gradients: what each place does, and what follows once."""
    block, gradients = whole.block, _gradients(whole)
    local: list[Operator] = []
    update: list[Operator] = []
    later = set(gradients)
    for operator, *_ in whole.steps:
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
    late_fetches = [name for name in dict.fromkeys(whole.outputs) if name in later]
    carried = Routine(block, update, (), late_fetches).missing
    early = list(dict.fromkeys([*(name for name in whole.outputs if name not in later), *carried]))
    return (
        Routine(block, local, given, early),
        Routine(block, update, carried, late_fetches),
        layout,
    )


def _gradients(whole: Routine) -> dict[str, Operator]:
    """The parameters' gradients that the routine has a use for, and what computes them."""
    operators = [step.operator for step in whole.steps]
    used = {name for operator in operators for name in operator.input_arg_names}
    return {
        name: operator
        for operator in operators
        if operator.role is Role.BACKWARD
        for name in operator.output_arg_names
        if name in used or name in whole.outputs
        if isinstance(whole.block.vars.get(_owner(name)), Parameter)
    }


def _owner(gradient: str) -> str:
    return re.sub(r"@GRAD(_\d+)?$", "", gradient)


def _layout(
    block: Block, gradients: Iterable[str], update: list[Operator], local: list[Operator]
) -> Layout:
    specs = {name: block.vars[name].spec for name in gradients}
    lazy = {o.inputs[0][0] for o in update if getattr(o.op, "lazy_mode", False)}
    written = [block.vars[name] for operator in local for name in operator.output_arg_names]
    statistics = {
        var.name: var.spec
        for var in written
        if var.persistable and var.numpy_dtype.kind == "f" and min(var.shape) > 0
        if var.name not in specs
    }
    return Layout(specs, tuple(name for name in specs if _owner(name) in lazy), statistics)


def _borrow_state(replica: Runner, lead: Scope) -> None:
    """Read-only state on the same device is simply found in the parent scope."""
    routine, device = replica.routine, replica.device
    for name in routine.state_written:
        replica.scope.var(name)
    for name in routine.state_read:
        source = lead.find_var(name)
        assert source is not None  # the lead has been prepared
        if source.device is not device or name in routine.state_written:
            replica.scope.var(name).assign(source.array, device, source.device)
    replica.prepare()


def _merged(name: str, pieces: list[Piece]) -> tuple[Array, LoD]:
    if len({array.shape[1:] for array, _, _ in pieces}) > 1:
        raise ValueError(
            f"The places' values of {name!r} cannot be joined by rows: their shapes are "
            f"{[list(array.shape) for array, _, _ in pieces]}. Fetch it with return_merged=False."
        )
    lod = pieces[0][1]
    for _, more, _ in pieces[1:]:
        lod = tuple(
            (*ours, *(ours[-1] + offset for offset in theirs[1:]))
            for ours, theirs in zip(lod, more, strict=True)
        )
    return np.concatenate([device.download(array) for array, _, device in pieces]), lod
