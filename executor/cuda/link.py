"""Runs a tape as launches that allocate nothing and never wait."""

import hashlib
import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from feedline.executor.cuda.generate.codegen import PRELUDE, THREADS, Launch
from feedline.executor.cuda.generate.schedule import schedule
from feedline.executor.devices import Device
from feedline.executor.tape.ir import Tape, flattened
from feedline.executor.tape.replay import Replay

# A fused multiply-add rounds once, so a replayed step would differ from an eager one.
COMPILER_OPTIONS = ("--fmad=false",)

_seeds = random.Random()  # not the module's own generator, whose draws belong to the user


class Kernels:
    """A device's compiled kernels, by their source, which tapes of any sizes share."""

    def __init__(self, xp: Any) -> None:
        self._xp = xp
        self._functions: dict[str, Any] = {}

    def compile(self, sources: Sequence[str]) -> None:
        new = {s: f"k{hashlib.sha256(s.encode()).hexdigest()[:16]}" for s in sources}
        new = {source: name for source, name in new.items() if source not in self._functions}
        if new:
            module = self._xp.RawModule(code="".join(_code(new)), options=COMPILER_OPTIONS)
            self._functions |= {source: module.get_function(name) for source, name in new.items()}

    def __len__(self) -> int:
        return len(self._functions)

    def __getitem__(self, source: str) -> Any:
        return self._functions[source]


def _code(names: dict[str, str]) -> Iterator[str]:
    yield PRELUDE
    for source, name in names.items():
        yield f'extern "C" __global__ void {name}{source}'


class CudaTape(Replay):
    """The device must be active, both now and when this is called."""

    backend = "CUDA"

    def __init__(self, tape: Tape, device: Device, kernels: Kernels) -> None:
        self._xp, self._kernels = device.xp, kernels
        steps = schedule(tape.instructions, device.upload)
        kernels.compile([step.source for step in flattened(steps) if isinstance(step, Launch)])
        super().__init__(steps, device.arena)

    def call_for(self, step: Any) -> tuple[Callable[..., object], Sequence[Any]]:
        if not isinstance(step, Launch):
            return step.function, (self._xp, step.out, *step.args)
        launch = _launch_with_seed if step.draws else _launch
        return partial(launch, self._kernels[step.source]), (step.blocks, *step.arguments)

    def array(self, shape: Any, dtype: Any, memory: Any, offset: int, strides: Any) -> Any:
        return self._xp.ndarray(shape, dtype, memory.data + offset, strides)


def _launch(kernel: Any, blocks: int, *arguments: Any) -> None:
    if blocks:
        kernel((blocks,), (THREADS,), arguments)


def _launch_with_seed(kernel: Any, blocks: int, *arguments: Any) -> None:
    _launch(kernel, blocks, *arguments, _seeds.getrandbits(63))
