"""Data parallelism: every place takes a batch, their gradients are averaged, one update follows."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.executor.cpu.device import HOST
from feedline.executor.devices import Array, Device, DeviceBatch
from feedline.executor.plan.plan import Plan, Request, fetched
from feedline.executor.plan.routine import Routine
from feedline.executor.plan.runner import Runner
from feedline.executor.scope import Scope
from feedline.program.graph import Operator, Parameter, Role
from feedline.program.ops.base import Context, LoD, Op, Spec

_FLAT = "@GRADIENTS@"

Piece = tuple[Array, LoD, Device]  # one place's part of a fetch


class Pack(Op, inputs="X*"):
    type = "pack_gradients"

    def compute(self, ctx: Context, gradients: list[Array]) -> Array:
        return ctx.xp.concatenate([gradient.reshape(-1) for gradient in gradients])


class Unpack(Op, outputs="Out*"):
    type = "unpack_gradients"
    specs: Sequence[Spec]

    def compute(self, ctx: Context, flat: Array) -> list[Array]:
        gradients, end = [], 0
        for shape, dtype, _ in self.specs:
            start, end = end, end + math.prod(shape)
            gradients.append(flat[start:end].reshape(shape).astype(dtype, copy=False))
        return gradients


class ParallelPlan(Plan):
    """The first place leads: it works in the user's scope and is the only one to update it.

    The others borrow its state before each step, so a load or a `set` is never missed.
    """

    def _build(self, whole: Routine, request: Request) -> None:
        local, update = _split(whole, self.given)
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
                self._average(pieces[_FLAT])
            update = self._update.routine
            arrays, _ = self._update.run([pieces[name][0][0] for name in update.inputs])
        for name, array in zip(update.outputs, arrays, strict=True):
            pieces[name] = [(array, (), self.device)] * len(replicas)
        if merged:
            return [fetched(n, *_concatenated(pieces[n]), HOST, as_numpy) for n in self.fetches]
        return [[fetched(n, *piece, as_numpy) for piece in pieces[n]] for n in self.fetches]

    def _average(self, gradients: list[Piece]) -> None:
        """Leave the mean in the first place's buffer. Places count alike, whatever their rows."""
        total = gradients[0][0]
        for flat, _, device in gradients[1:]:
            if device is not self.device:
                if self._staging is None:
                    self._staging = self.device.xp.empty_like(total)
                self.device.write(self._staging, flat, device)
                flat = self._staging
            total += flat
        if len(gradients) > 1:
            total *= 1 / len(gradients)


def _split(whole: Routine, given: Sequence[str]) -> tuple[Routine, Routine]:
    """Cut a routine at the parameters' gradients: what each place does, and what follows once."""
    block = whole.block
    operators = [step.operator for step in whole.steps]
    sources = {
        name: operator
        for operator in operators
        if operator.role is Role.BACKWARD
        for name in operator.output_arg_names
        if isinstance(block.vars.get(re.sub(r"@GRAD(_\d+)?$", "", name)), Parameter)
    }
    used = {name for operator in operators for name in operator.input_arg_names}
    gradients = tuple(name for name in sources if name in used or name in whole.outputs)
    local: list[Operator] = []
    update: list[Operator] = []
    later = set(gradients)
    for operator in operators:
        follows = not later.isdisjoint(operator.input_arg_names)
        if operator.role is Role.OPTIMIZE or (follows and operator.role is not Role.BACKWARD):
            update.append(operator)
            later.update(operator.output_arg_names)
        else:
            local.append(operator)
    if gradients:
        model = sources[gradients[0]]
        unpack = Unpack(specs=[block.vars[name].spec for name in gradients])
        local.append(replace(model, op=Pack(), inputs=(gradients,), outputs=((_FLAT,),)))
        update.insert(0, replace(model, op=unpack, inputs=((_FLAT,),), outputs=(gradients,)))
    late_fetches = [name for name in dict.fromkeys(whole.outputs) if name in later]
    carried = Routine(block, update, (), late_fetches).missing
    early = dict.fromkeys([*(name for name in whole.outputs if name not in later), *carried])
    return Routine(block, local, given, list(early)), Routine(block, update, carried, late_fetches)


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


def _concatenated(pieces: list[Piece]) -> tuple[Array, LoD]:
    lod = pieces[0][1]
    for _, more, _ in pieces[1:]:
        lod = tuple(
            (*ours, *(ours[-1] + offset for offset in theirs[1:]))
            for ours, theirs in zip(lod, more, strict=True)
        )
    return np.concatenate([device.download(array) for array, _, device in pieces]), lod
