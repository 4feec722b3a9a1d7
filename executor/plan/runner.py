"""Runs a routine on one device and scope: by replaying a recording where that pays, else eagerly."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.executor.devices import Array, Device
from feedline.executor.plan.routine import Routine
from feedline.executor.scope import Scope, StoredTensor
from feedline.program.ops.base import LoD, Shape


class Eager:
    """The Machine on which every array call takes effect at once."""

    def __init__(self, device: Device) -> None:
        self.device, self.xp, self.on_host = device, device.xp, device.xp is np

    def constant(self, host: NDArray[Any]) -> Array:
        return host if self.on_host else self.device.upload(host)

    def uniform(self, shape: Shape) -> Array:
        draws = self.xp.empty(shape, np.float32)
        self.device.uniform(draws)
        return draws

    def generator(self, seed: int) -> "np.random.Generator":
        return np.random.default_rng(seed % 2**32 if seed else None)

    def read(self, array: Array) -> NDArray[Any]:
        return self.device.download(array)

    def inspect(self, check: Callable[[Array], None], array: Array) -> None:
        check(array)


class Runner:
    def __init__(self, routine: Routine, device: Device, scope: Scope) -> None:
        self.routine, self.device, self.scope = routine, device, scope
        self._eager = Eager(device)
        self._state: dict[str, StoredTensor] = {}

    def prepare(self) -> None:
        """Find the state. Called before a batch is taken, so that a failure here loses none."""
        self._state = {name: self._stored(name) for name in self.routine.state_read}

    def _stored(self, name: str) -> StoredTensor:
        tensor, var = self.scope.find_var(name), self.routine.block.vars[name]
        if tensor is None or tensor.array is None:
            raise RuntimeError(
                f"Variable {name!r} has no value in this scope. First call "
                "exe.run(fluid.default_startup_program()), after building the whole network and "
                f"its optimizer, or load a checkpoint.\n  It was created at {var.origin}"
            )
        tensor.move_to(self.device)
        return tensor

    def run(
        self, inputs: Sequence[Array], lods: Mapping[str, LoD] | None = None
    ) -> tuple[Sequence[Array], Mapping[str, LoD] | None]:
        """The outputs, valid until the next run, and their offsets. The device must be active."""
        routine = self.routine
        values = {name: tensor.array for name, tensor in self._state.items()}
        values.update(zip(routine.inputs, inputs, strict=True))
        offsets = dict(lods or ())
        routine.run(self._eager, values, offsets)
        for name in routine.state_written:
            tensor = self.scope.find_var(name) or self.scope.var(name)
            if values[name] is not tensor.array:
                tensor.assign(values[name], self.device)
        return [values[name] for name in routine.outputs], offsets
