"""A routine recorded for one set of input shapes, ready to be replayed."""

from collections.abc import Mapping, Sequence

from feedline.executor.devices import Array, Device
from feedline.executor.plan.routine import Routine
from feedline.executor.tape.ir import NotTraceable
from feedline.executor.tape.recorder import Recorder
from feedline.program.ops.base import LoD


class Recording:
    def __init__(
        self, routine: Routine, device: Device, inputs: Sequence[Array], state: Mapping[str, Array]
    ) -> None:
        recorder = Recorder(device)
        stored = {name: recorder.input(array) for name, array in state.items()}
        values = stored | dict(zip(routine.inputs, map(recorder.input, inputs), strict=True))
        lods: dict[str, LoD] = {}
        for operator in routine.run_steps(recorder, values, lods):
            recorder.label = operator
        if lods:
            raise NotTraceable("a kernel makes sequences")
        outputs = [values[name].copy() for name in (*routine.outputs, *routine.state_resized)]
        for name in filter(stored.__contains__, routine.state_written):
            if (values[name].shape, values[name].dtype) != (stored[name].shape, stored[name].dtype):
                raise NotTraceable(f"{name} changes its shape or dtype")
            stored[name][...] = values[name]
        self._routine, self._state = routine, list(state.values())
        self._recording = recorder.finish(outputs)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        results, count = self._recording.run([*self._state, *inputs]), len(self._routine.outputs)
        assert results is not None
        self.resized = dict(zip(self._routine.state_resized, results[count:], strict=True))
        return results[:count]
