"""A routine recorded for one set of input shapes, ready to be replayed."""

from collections.abc import Mapping, Sequence

from feedline.executor.devices import Array, Device
from feedline.executor.plan.routine import Routine
from feedline.executor.tape.ir import NotTraceable
from feedline.executor.tape.recorder import Recorder
from feedline.executor.tape.simplify import simplify
from feedline.program.ops.base import LoD


class Recording:
    """Computes in the arrays of `state`, and in memory of its own for all else."""

    def __init__(
        self, routine: Routine, device: Device, inputs: Sequence[Array], state: Mapping[str, Array]
    ) -> None:
        recorder, empty = Recorder(device), device.xp.empty
        stored = {name: recorder.existing(array) for name, array in state.items()}
        slots = [recorder.existing(empty(array.shape, array.dtype)) for array in inputs]
        values = stored | dict(zip(routine.inputs, slots, strict=True))
        lods: dict[str, LoD] = {}
        for operator in routine.run_steps(recorder, values, lods):
            recorder.label = operator
        if lods:
            raise NotTraceable("a kernel makes sequences")

        def kept(name: str) -> Array:
            array = empty(values[name].shape, values[name].dtype)
            recorder.existing(array)[...] = values[name]
            return array

        self.outputs = list(map(kept, routine.outputs))
        self.resized = {name: kept(name) for name in routine.state_resized}
        for name in filter(stored.__contains__, routine.state_written):
            if (values[name].shape, values[name].dtype) != (stored[name].shape, stored[name].dtype):
                raise NotTraceable(f"{name} changes its shape or dtype")
            stored[name][...] = values[name]

        tape = simplify(recorder.instructions)
        used = set(tape.buffers())
        self._slots = [
            (i, device.filler(s.view.buffer.array))
            for i, s in enumerate(slots)
            if s.view.buffer in used
        ]
        self._replay = device.link(tape)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        for position, fill in self._slots:
            fill(inputs[position])
        self._replay()
        return self.outputs
