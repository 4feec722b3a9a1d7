"""What a kernel can ask of the place that it runs on, and of the run that it is part of."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Array = Any  # a NumPy array, a CuPy array or a stand-in for either
Table = Any  # a NumPy array on the host, or a stand-in that has only its shape and dtype
Shape = tuple[int, ...]
LoD = tuple[Table, ...]  # int64 offsets, outermost level first


class Windowed(Protocol):
    """A convolution, a pooling, or a gradient of one."""

    def expand(self, machine: "Machine", *arrays: Array) -> Array:
        """The result, by plain array calls."""


class Machine(Protocol):
    xp: Any
    on_host: bool

    def derive(self, function: Callable[..., Any], *args: Any, fixed: bool = False) -> Any:
        """`function(*args)`: pure host work on tables and sizes, done anew before each replay.

        It returns a table, an int, None or a tuple of those. An int and the first axis of a table
        may differ between replays. With `fixed` they are expected not to.
        """

    def constant(self, host: Table) -> Array:
        """A table as an operand. It may depend on attributes, shapes and LoD only."""

    def steps(self, table: Table, reverse: bool = False) -> Iterable[tuple[int, ...]]:
        """The rows of a table of ints, for a loop whose body is recorded once.

        The body carries values only by writing to arrays that were made before the loop.
        """

    def lasting(self, shape: Shape, dtype: Any) -> Array:
        """An empty array that counts as made before the loop in whose body this is called."""

    def windowed(self, work: Windowed, *arrays: Array) -> Array:
        """`work.expand(self, *arrays)`, unless the device has kernels of its own for it."""

    def uniform(self, shape: Shape) -> Array:
        """Fresh float32 draws from [0, 1) on every run."""

    def generator(self, seed: int) -> "np.random.Generator":
        """A host generator, unpredictable for seed 0. An op that uses one is not recorded."""

    def read(self, array: Array) -> NDArray[Any]:
        """An array's values on the host. This waits for the device, and the op is not recorded."""

    def inspect(self, check: Callable[[Array], None], array: Array) -> None:
        """Call `check` with the array's values on every run."""

    def check_range(
        self, check: Callable[..., None], indices: Array, size: int, ignored: int | None
    ) -> None:
        """Call `check(indices, size, ignored)`, at least if an index is outside range(size)."""


class Context:
    """One run of one op. Its gradient gets the same object."""

    __slots__ = ("body", "known", "lods", "machine", "needs", "out_lod", "saved", "steady", "xp")

    def __init__(self, machine: Machine, lods: Sequence[Any]) -> None:
        self.machine = machine
        self.xp = machine.xp
        self.lods = lods  # one LoD per input slot, or a list of them for a variadic slot
        # Set by a kernel that makes its own: for all its outputs, or for each by its slot's name.
        self.out_lod: LoD | dict[str, Any] | None = None
        # What `compute` leaves for `grad`. It may be pickled, so it holds no local function.
        self.saved: Any = None
        self.needs: Sequence[bool] = ()  # in `grad`: whether each input slot's gradient is used
        self.known: Sequence[tuple[Array, Table]] = ()  # inputs whose values the host has
        self.steady = True  # whether the sizes that this op reads have stayed the same so far
        self.body: Any = None  # the op's block, ready to run

    def table(self, array: Array) -> Table:
        """An input's values on the host. That is free if they follow from shapes and constants."""
        for given, table in self.known:
            if given is array:
                return table
        return self.machine.read(array)

    def integers(self, array: Array) -> list[int]:
        """An input that holds sizes."""
        return list(self.machine.derive(_integers, self.table(array), fixed=self.steady))


def _integers(table: Table) -> tuple[int, ...]:
    return tuple(map(int, table.flat))
