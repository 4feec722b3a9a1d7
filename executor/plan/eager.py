"""The Machine on which every array call takes effect at once."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.executor.devices import Array, Device
from feedline.program.ops.machine import Shape, Table, Windowed


class Eager:
    def __init__(self, device: Device) -> None:
        self.device, self.xp, self.on_host = device, device.xp, device.xp is np
        self.label: object = None  # the operator that is running
        self.waits = 0  # calls that a recording could not have made

    def derive(self, function: Callable[..., Any], *args: Any, fixed: bool = False) -> Any:
        return function(*args)

    def constant(self, host: Table) -> Array:
        return host if self.on_host else self.device.upload(host)

    def steps(self, table: Table, reverse: bool = False) -> Iterable[tuple[int, ...]]:
        return map(tuple, table[:: -1 if reverse else 1].tolist())

    def lasting(self, shape: Shape, dtype: Any) -> Array:
        return self.xp.empty(shape, dtype)

    def windowed(self, work: Windowed, *arrays: Array) -> Array:
        return work.expand(self, *arrays)

    def uniform(self, shape: Shape) -> Array:
        draws = self.xp.empty(shape, np.float32)
        self.device.uniform(draws)
        return draws

    def generator(self, seed: int) -> "np.random.Generator":
        self.waits += 1
        return np.random.default_rng(seed % 2**32 if seed else None)

    def read(self, array: Array) -> NDArray[Any]:
        self.waits += 1
        return self.device.download(array)

    def inspect(self, check: Callable[[Array], None], array: Array) -> None:
        check(array)

    def check_range(
        self, check: Callable[..., None], indices: Array, size: int, ignored: int | None
    ) -> None:
        check(indices, size, ignored)
