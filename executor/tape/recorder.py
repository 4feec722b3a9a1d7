"""The Machine that runs nothing: kernels get stand-in arrays, and their calls become a tape."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from feedline.executor.devices import Array, Device
from feedline.executor.tape.frames import keep_frames
from feedline.executor.tape.geometry import as_shape
from feedline.executor.tape.ir import Call, Check, Loop, Tape, Uniform
from feedline.executor.tape.namespace import Namespace
from feedline.executor.tape.numbers import Number, rows_of, source
from feedline.executor.tape.recording import Output, Parameter, Recording
from feedline.executor.tape.simplify import drop_unused, forward_copies
from feedline.executor.tape.sizes import Int, same, symbol
from feedline.executor.tape.substitution import substitute
from feedline.executor.tape.symbols import NotTraceable, Rows
from feedline.executor.tape.tables import HostTable, Table, derive, input_shape, shared_size
from feedline.executor.tape.traced import Traced
from feedline.executor.tape.views import Buffer, Shape, View
from feedline.executor.tape.windows import CHANNELS_LAST, instruction_for
from feedline.executor.tape.writer import Writer


class Recorder:
    def __init__(self, device: Device) -> None:
        self.device, self.on_host = device, device.xp is np
        self.writer = Writer()
        self.emit, self.symbols = self.writer.emit, self.writer.symbols
        self.xp = Namespace(self.writer, self.constant)
        self.empty = self.xp.empty
        self._leaves: list[Any] = []  # the stand-in for each input
        self._parameters: list[Parameter] = []
        self._uploads: dict[str, Traced] = {}
        self._wholes: dict[Buffer, tuple[str, Shape]] = {}  # inputs and outputs, and their names
        self._rows: dict[str, Rows] = {}
        self._looping = False
        self._born_in_loops: set[Buffer] = set()

    @property
    def label(self) -> Any:
        """The operator that instructions and guards are put down to."""
        return self.symbols.label

    @label.setter
    def label(self, operator: Any) -> None:
        self.symbols.label = operator

    def input(self, leaf: Any, varying: Collection[int] = (), stable: bool = False) -> Any:
        """The stand-in for the next input: an array of the device, a HostTable or an int.

        Sizes along the `varying` axes are run-time sizes, and so is an int if there are any.
        """
        symbols, name = self.symbols, f"a{len(self._leaves)}"
        made: Any
        if isinstance(leaf, HostTable):
            symbols.examples[name] = leaf.array
            made = Table(name, input_shape(symbols, name, varying), leaf.array.dtype)
        elif isinstance(leaf, int | np.integer):
            symbols.examples[name] = made = int(leaf)
            if varying:
                made = shared_size(symbols, f"int({name})", or_new=True)
            else:
                symbols.decide(f"{name} == {leaf}")
        else:
            symbols.examples[name] = leaf
            shape = input_shape(symbols, name, varying)
            made = self._parameter(Parameter("input", name), shape, leaf.dtype)
            made.view.buffer.stable = stable
            self._wholes[made.view.buffer] = name, shape
        self._leaves.append(made)
        return made

    def _parameter(self, parameter: Parameter, shape: Shape, dtype: Any) -> Traced:
        view = View.new(shape, dtype)
        view.buffer.position = len(self._parameters)
        self._parameters.append(parameter)
        return Traced(self.writer, view)

    def derive(self, function: Callable[..., Any], *args: Any, fixed: bool = False) -> Any:
        return derive(self.symbols, function, args, fixed)

    def constant(self, host: Any) -> Traced:
        if not isinstance(host, Table):
            return Traced(self.writer, View.of(self.device.upload(host)))
        if host.source not in self._uploads:
            table = Parameter("table", host.source)
            self._uploads[host.source] = self._parameter(table, host.shape, host.dtype)
        return self._uploads[host.source]

    def steps(self, table: Any, reverse: bool = False) -> Iterator[tuple[Int, ...]]:
        if self._looping:
            raise NotTraceable("a loop runs inside a loop")
        name = table.source if isinstance(table, Table) else self.symbols.name(table)
        if name not in self._rows:
            self._rows[name] = Rows(len(self._parameters))
            self._parameters.append(Parameter("rows", self._rows[name]))
        rows, writer, (count, width) = self._rows[name], self.writer, table.shape
        columns = [f"{name}[:, {column}].astype(np.int64)" for column in range(width)]
        columns = columns or [f"np.arange(len({name}))"]  # so that the rows can be counted
        row = tuple(symbol(self.symbols, column, rows) for column in columns)
        outer, label, known = writer.instructions, self.label, len(writer.made)
        writer.instructions, self._looping = [], True
        yield row[:width]
        self._born_in_loops.update(writer.made[known:])
        outer.append(Loop("loop", None, (), writer.instructions, rows, count, reverse, label=label))
        writer.instructions, self._looping = outer, False

    def lasting(self, shape: Shape, dtype: Any) -> Traced:
        if rows_of(*shape):
            raise NotTraceable("an array that outlives a loop has the size of one iteration")
        return Traced(self.writer, View.new(as_shape(shape), dtype))

    def uniform(self, shape: Shape) -> Traced:
        draws = self.empty(shape, np.float32)
        self.emit(Uniform, "uniform", draws.view, ())
        return draws

    def windowed(self, work: Any, *arrays: Traced) -> Any:
        if not (
            self.device.is_native and (kind := instruction_for(work, [a.view for a in arrays]))
        ):
            return work.expand(self, *arrays)
        order = None if work.role == "filter_grad" else CHANNELS_LAST
        result = self.empty(work.shape(*arrays), arrays[0].dtype, order)
        self.emit(kind, work.role, result.view, tuple(array.view for array in arrays), work)
        return result

    def generator(self, seed: int) -> NoReturn:
        raise NotTraceable("a kernel draws random numbers on the host")

    def read(self, array: Array) -> NoReturn:
        raise NotTraceable("a kernel reads an array's values")

    def inspect(self, check: Callable[[Array], None], array: Traced) -> None:
        self.emit(Call, "inspect", None, (array.view,), partial(_without_xp, check))

    def check_range(
        self, check: Callable[..., None], indices: Traced, size: Int, ignored: int | None
    ) -> None:
        self.emit(Check, "check", None, (indices.view, size, ignored), partial(_without_xp, check))

    def finish(self, outputs: Sequence[Any]) -> Recording:
        """Link what was recorded. Outputs are stand-ins, sizes or constants.

        An array comes back new and C-contiguous, unless it is an input or an earlier output, or a
        reshape of one: then it is that object, or a view of it.
        """
        results = list(map(self._output, outputs))
        return Recording(self.device, self.tape(), self._leaves, self._parameters, results)

    def tape(self) -> Tape:
        if self._looping:
            raise NotTraceable("a kernel left a loop early")
        instructions = drop_unused(self.writer.instructions)
        instructions = keep_frames(instructions, self._born_in_loops, self.symbols)
        return Tape(forward_copies(substitute(instructions, self.symbols)), self.symbols)

    def _output(self, value: Any) -> Output:
        if rows_of(value, *getattr(value, "shape", ())):
            raise NotTraceable("a result's size belongs to one iteration of a loop")
        if isinstance(value, Table):
            return Output("table", value.source)
        if isinstance(value, Number):
            return Output("number", value.source)
        if not isinstance(value, Traced):
            return Output("constant", self.symbols.name(value))
        view, buffer = value.view, value.view.buffer
        shape = f"({''.join(f'{source(size)}, ' for size in view.shape)})"
        is_all = view.is_whole and view.is_dense()
        if is_all and buffer in self._wholes:
            name, known = self._wholes[buffer]
            return Output("array", name, None if same(known, view.shape) else shape)
        spec = Parameter("output", f"({shape}, {self.symbols.name(view.dtype)})")
        self._parameter(spec, view.shape, view.dtype)[...] = value
        name = f"p{len(self._parameters) - 1}"
        if is_all:
            self._wholes[buffer] = name, view.shape
        return Output("array", name)


def _without_xp(check: Callable[..., None], xp: Any, out: None, *args: Any) -> None:
    check(*args)
