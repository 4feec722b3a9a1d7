"""Runs a routine on one device and scope: from a recording where that pays, else eagerly."""

from collections.abc import Mapping, Sequence

from feedline.executor.devices import Array, Device
from feedline.executor.plan.eager import Eager
from feedline.executor.plan.recording import Recording
from feedline.executor.plan.routine import Routine
from feedline.executor.scope import Scope, StoredTensor
from feedline.executor.signals import uninterrupted
from feedline.executor.tape.ir import NotTraceable
from feedline.program.ops.base import LoD, Shape

Shapes = tuple[Shape, ...]

_MAX_RECORDINGS = 4
_MAX_SIGHTINGS = 1024


class Runner:
    """Recording can take as long as many eager steps, so it is kept for shapes that recur."""

    def __init__(self, routine: Routine, device: Device, scope: Scope) -> None:
        self.routine, self.device, self.scope = routine, device, scope
        self._eager = Eager(device)
        self._state: dict[str, StoredTensor] = {}
        self._bound: list[tuple[StoredTensor, Array]] | None = None  # what recordings compute in
        self._recordings: dict[Shapes, Recording] = {}
        self._sightings: dict[Shapes, int] = {}
        self._patience = 0 if routine.inputs else 1  # eager runs first; start-up runs only once
        self._recordable = True

    def prepare(self) -> None:
        """Find the state. Called before a batch is taken, so that a failure here loses none."""
        if self._bound is not None:
            for tensor, array in self._bound:
                if tensor.array is not array:
                    break
            else:
                if self.scope.parent is None or not self._is_shadowed():
                    return
        self._recordings.clear()
        self._state = {name: self._stored(name) for name in self.routine.state_read}
        for name in self.routine.state_written:
            self._state[name] = self.scope.find_var(name) or self.scope.var(name)
        self._bound = [(tensor, tensor.array) for tensor in self._lasting_state().values()]

    def _lasting_state(self) -> dict[str, StoredTensor]:
        resized = self.routine.state_resized
        return {name: tensor for name, tensor in self._state.items() if name not in resized}

    def _is_shadowed(self) -> bool:
        """Whether the scope now has its own variable for one that was found in a parent."""
        return any(self.scope.find_var(name) is not found for name, found in self._state.items())

    def _stored(self, name: str) -> StoredTensor:
        tensor, var = self.scope.find_var(name), self.routine.block.vars[name]
        if tensor is None or tensor.array is None:
            raise RuntimeError(
                f"Variable {name!r} has no value in this scope. First call "
                "exe.run(fluid.default_startup_program()), after building the whole network and "
                f"its optimizer, or load a checkpoint.\n  It was created at {var.origin}"
            )
        tensor.settle(var.numpy_dtype)
        tensor.move_to(self.device)
        return tensor

    def run(
        self, inputs: Sequence[Array], lods: Mapping[str, LoD] | None = None
    ) -> tuple[Sequence[Array], Mapping[str, LoD] | None]:
        """The outputs, valid until the next run, and their offsets. The device must be active."""
        if self._recordable and not lods:
            shapes = tuple([array.shape for array in inputs])
            if recording := self._recordings.get(shapes) or self._record(shapes, inputs):
                if self.routine.state_written:
                    return uninterrupted(self._replay_into_scope, recording, inputs), None
                return recording.run(inputs), None
        return uninterrupted(self._run_eagerly, inputs, dict(lods or ()))

    def _replay_into_scope(self, recording: Recording, inputs: Sequence[Array]) -> list[Array]:
        outputs = recording.run(inputs)
        for name, array in recording.resized.items():
            self._state[name].assign(array, self.device)
        return outputs

    def _record(self, shapes: Shapes, inputs: Sequence[Array]) -> Recording | None:
        if len(self._sightings) > _MAX_SIGHTINGS:
            self._sightings.clear()
        seen = self._sightings[shapes] = self._sightings.get(shapes, 0) + 1
        lasting = self._lasting_state()
        state = {name: t.array for name, t in lasting.items() if t.device is self.device}
        if seen <= self._patience or any(state.get(name) is None for name in lasting):
            return None
        if len(self._recordings) == _MAX_RECORDINGS:
            del self._recordings[next(iter(self._recordings))]
        try:
            recording = self._recordings[shapes] = Recording(
                self.routine, self.device, inputs, state
            )
        except NotTraceable:
            self._recordable = False
            return None
        del self._sightings[shapes]
        if len(self._recordings) > 1:  # more shapes than a full and a short batch: ever more wary
            self._patience = 2 * self._patience + 1
        return recording

    def _run_eagerly(
        self, inputs: Sequence[Array], lods: dict[str, LoD]
    ) -> tuple[Sequence[Array], Mapping[str, LoD]]:
        routine, state = self.routine, self._state
        values = {name: state[name].array for name in routine.state_read}
        values.update(zip(routine.inputs, inputs, strict=True))
        routine.run(self._eager, values, lods)
        for name in routine.state_written:
            if values[name] is not state[name].array:
                state[name].assign(values[name], self.device)
        return [values[name] for name in routine.outputs], lods
