"""Operators of the global block as a function of its inputs and of a scope's state."""

import struct
from collections.abc import Collection, Sequence
from itertools import compress

import numpy as np

from feedline.executor.devices import Device
from feedline.executor.plan.regions import Numbering, Pass
from feedline.executor.plan.segments import Hints
from feedline.executor.plan.setting import History, Setting
from feedline.executor.plan.steps import Frame
from feedline.executor.scope import Scope, StoredTensor
from feedline.executor.stamps import note_written
from feedline.program.dtypes import VarType
from feedline.program.graph import Block, Gradient, Operator
from feedline.program.ops.control.blocks import BlockOp
from feedline.program.ops.values import Value, WithLoD, array_of, lod_of

State = tuple[Sequence[StoredTensor], Sequence[StoredTensor]]  # what is read, and what is written

_BYTES_PER_STEP = 2048  # about, with its share of the plan's copy of the program


class Routine:
    """Computes `outputs` from `given` and from state, the persistable variables."""

    def __init__(
        self,
        block: Block,
        operators: Sequence[Operator],
        given: Sequence[str],
        outputs: Sequence[str],
        device: Device,
        history: History,
        written_later: Collection[str] = (),  # state that changes while the outputs are in use
    ) -> None:
        self.block, self.operators, self.outputs, self.device = block, operators, outputs, device
        self.setting = setting = Setting(device, history)
        written = (name for operator in operators for name in operator.output_arg_names)
        self.state_written = _state_among(block, dict.fromkeys(written))
        setting.state_written.update(self.state_written, written_later)
        setting.note_gradients(block.walk(operators))
        for operator in block.walk(operators):
            if not isinstance(operator.op, BlockOp | Gradient):
                both = set(operator.input_arg_names).intersection(operator.output_arg_names)
                setting.state_updated |= both & setting.state_written

        numbering = Numbering(block, setting)
        self.state_read = _state_among(block, _read_first(operators, given, outputs))
        slots = {name: numbering.define(name) for name in (*given, *self.state_read)}
        filled = numbering.size
        steps = numbering.steps(operators)
        self._outputs = list(map(numbering.use, outputs))
        self._written = list(map(numbering.use, self.state_written))
        self.missing = list(numbering.free)
        self._blank: Frame = [None] * (numbering.size - filled)
        changed = {name for op in operators if op.op.changes_state for name in op.output_arg_names}
        self._changed = [name in changed for name in self.state_written]
        stable = {slots[name] for name in self.state_read if name not in changed}
        # A GPU's kernels take long to compile, and gain little from a fixed batch size.
        rowed = [
            name for name in given if name in block.vars and block.vars[name].shape[:1] == (-1,)
        ]
        batches = {slots[name] for name in rowed if device.xp is not np}
        self._pass = Pass(steps, [*self._outputs, *self._written], setting, Hints(stable, batches))
        setting.nbytes += _BYTES_PER_STEP * len(setting.steps)

    def state_in(self, scope: Scope) -> State:
        """Called before a batch is taken, so that a failure here loses none."""
        read = scope.find_vars(self.state_read)
        for tensor in read:
            if tensor is None or tensor.ready_on is not self.device:
                read = list(map(self._readied, self.state_read, read))
                break
        if not self.state_written:
            return read, ()
        if None in (written := scope.find_vars(self.state_written)):
            written = [t or scope.var(n) for n, t in zip(self.state_written, written, strict=True)]
        return read, written

    def _readied(self, name: str, tensor: StoredTensor | None) -> StoredTensor:
        var = self.block.vars[name]
        if tensor is None or tensor.array is None:
            raise RuntimeError(
                f"Variable {name!r} has no value in this scope. First call "
                "exe.run(fluid.default_startup_program()), after building the whole network and "
                f"its optimizer, or load a checkpoint.\n  It was created at {var.origin}"
            )
        tensor.settle(var.numpy_dtype)
        tensor.move_to(self.device)
        return tensor

    def run(self, state: State, inputs: Sequence[Value]) -> list[Value]:
        """The outputs, which may be views of state or inputs. The device must be active."""
        frame = [None, *inputs]
        for tensor in state[0]:
            frame.append(as_value(tensor.array, tensor.offsets) if tensor.offsets else tensor.array)
        frame += self._blank
        if state[1]:
            self._run_and_store(frame, state[1])
        else:
            self._pass.run(frame)
        return list(map(frame.__getitem__, self._outputs))

    def _run_and_store(self, frame: Frame, tensors: Sequence[StoredTensor]) -> None:
        try:
            self._pass.run(frame)
        finally:
            note_written(tensor.array for tensor in compress(tensors, self._changed))
        for slot, tensor in zip(self._written, tensors, strict=True):
            if (value := frame[slot]) is not tensor.array and value is not None:
                tensor.assign(array_of(self.setting.eager, value), self.device)
                tensor.offsets = as_offsets(value)


def as_value(array: Value, offsets: Sequence[Sequence[int]]) -> Value:
    if not offsets:
        return array
    # Through bytes, which is four times as fast as np.array.
    levels = [np.frombuffer(struct.pack(f"{len(o)}q", *o), np.int64) for o in offsets]
    return WithLoD(array, tuple(levels))


def as_offsets(value: Value) -> tuple[tuple[int, ...], ...]:
    return tuple([tuple(level.tolist()) for level in lod_of(value)])


def _read_first(
    operators: Sequence[Operator], given: Sequence[str], outputs: Sequence[str]
) -> list[str]:
    """The names that need a value beforehand."""
    defined, needed = set(given), list[str]()
    for operator in operators:
        if not isinstance(operator.op, Gradient):  # which reads what its forward op saw
            needed += (name for name in operator.input_arg_names if name not in defined)
        defined.update(operator.output_arg_names)
    return list(dict.fromkeys([*needed, *(name for name in outputs if name not in defined)]))


def _state_among(block: Block, names: Collection[str]) -> list[str]:
    state = [block.vars[name] for name in names if name in block.vars]
    for var in state:
        if var.persistable and var.type != VarType.LOD_TENSOR:
            raise NotImplementedError(
                f"{var.name!r} is persistable, but a scope holds only tensors. Fetch it instead."
            )
    return [var.name for var in state if var.persistable]
