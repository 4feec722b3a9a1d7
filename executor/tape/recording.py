"""A linked tape as a function of its inputs, behind the guards that say which inputs it serves.

Two Python functions are generated. `prepare` holds the guards and the host's work. `run` is all
that a replay costs while the inputs keep their shapes, dtypes, ints and tables.
"""

import traceback
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from feedline.executor.devices import Device
from feedline.executor.tape.ir import Loop, Tape
from feedline.executor.tape.symbols import Line
from feedline.executor.tape.tables import HostTable, Table
from feedline.executor.tape.traced import Traced
from feedline.program.errors import blamed

_FILE = "<feedline recording>"


class Parameter(NamedTuple):
    """What a tape gets at one position.

    `source` is an input's name, a table's, an output's shape and dtype, or a loop's Rows.
    """

    kind: Literal["input", "table", "output", "rows"]
    source: Any


class Output(NamedTuple):
    kind: Literal["array", "constant", "table", "number"]
    source: str
    shape: str | None = None  # of an array that is a reshape of `source`


class Recording:
    def __init__(
        self,
        device: Device,
        tape: Tape,
        leaves: Sequence[Any],
        parameters: Sequence[Parameter],
        outputs: Sequence[Output],
    ) -> None:
        buffers, symbols = list(tape.buffers()), tape.symbols
        used = {buffer.position for buffer in buffers}
        used |= {i.rows.position for i in tape.instructions if isinstance(i, Loop)}
        written = {view.buffer.position for i in tape.instructions for view in i.writes}
        symbols.label = None
        linked = device.link(tape)
        symbols.examples.clear()  # or they would keep the inputs alive
        self.refusal: Any = None  # the operator whose guard failed last; None for an input's
        self.backend: str = getattr(linked, "backend", "")
        self.nbytes: int = sum(b.array.nbytes for b in buffers if b.array is not None)
        self.nbytes += getattr(linked, "nbytes", 0)
        self._lines = symbols.lines
        code = _Code(leaves, parameters, outputs, used, written)
        sizes = ["0" if rows else f"s{number}" for number, rows in enumerate(symbols.rows)]
        names: dict[str, Any] = {
            **symbols.constants,
            "HostTable": HostTable,
            "columns": _columns,
            "empty": device.xp.empty,
            "upload": device.upload,
            "linked": linked,
            "in_arena": device.arena.run,
        }
        exec(
            compile("\n".join([*code.prepare(self._lines, sizes), *code.run()]), _FILE, "exec"),
            names,
        )
        # Out of their own globals, so that no cycle delays the release of the constants.
        self._prepare, self._run = names.pop("prepare"), names.pop("run")
        self._known: tuple[Any, ...] = (None, None)  # a signature, and what `prepare` gave for it

    def run(self, leaves: Sequence[Any]) -> list[Any] | None:
        """The outputs, or None if a guard failed, in which case nothing was changed."""
        outputs: list[Any] | None = self._run(self, *leaves)
        return outputs

    def _learn(self, signature: object, *values: Any) -> tuple[Any, ...] | None:
        try:
            found = self._prepare(*values)
        except Exception as error:
            frames = traceback.walk_tb(error.__traceback__)
            number = next(line for frame, line in frames if frame.f_code.co_filename == _FILE)
            if number - 2 >= len(self._lines) or isinstance(error, MemoryError):
                raise
            raise blamed(self._lines[number - 2].label, error) from error.__cause__
        if isinstance(found, int):
            self.refusal = self._lines[found].label
            return None
        sizes, before = found[0], self._known[1]
        known = self._known = (signature, before if sizes == before else sizes, *found[1:])
        return known


def _columns(*columns: Any) -> Any:
    return np.stack(columns, 1)


class _Code:
    """Input n is `an` and parameter n is `pn`. What `prepare` finds for `run` is `kn`."""

    def __init__(
        self,
        leaves: Sequence[Any],
        parameters: Sequence[Parameter],
        outputs: Sequence[Output],
        used: set[int | None],
        written: set[int | None],
    ) -> None:
        self.names = "".join(f"a{number}, " for number in range(len(leaves)))
        self.leaves, self.kept = leaves, list[str]()
        self.before: list[str] = []
        self.after: list[str] = []
        self.arguments = [
            self._argument(f"p{at}", parameter, at in written)
            if at in used or parameter.kind == "output"
            else "None"
            for at, parameter in enumerate(parameters)
        ]
        self.results = list(map(self._result, outputs))

    def _keep(self, source: str) -> str:
        self.kept.append(source)
        return f"k{len(self.kept) - 1}"

    def _argument(self, name: str, parameter: Parameter, is_written: bool) -> str:
        kind, source = parameter
        if kind == "table":
            return self._keep(f"upload({source})")
        if kind == "rows":
            return self._keep(f"columns({', '.join(f's{number}' for number in source.symbols)})")
        if kind == "output":
            self.before.append(f"{name} = empty(*{self._keep(source)})")
            return name
        self.before.append(f"{name} = {source} if {source}.flags.c_contiguous else {source}.copy()")
        if is_written:
            self.after.append(f"if {name} is not {source}: {source}[...] = {name}")
        return name

    def _result(self, output: Output) -> str:
        if output.shape:
            return f"{output.source}.reshape({self._keep(output.shape)})"
        if output.kind == "table":
            return self._keep(f"HostTable({output.source})")
        return self._keep(output.source) if output.kind == "number" else output.source

    def prepare(self, lines: Sequence[Line], sizes: Sequence[str]) -> list[str]:
        """The host's line n is line n + 2 of the source, which is how an error finds its label."""
        body = [
            f"{target} = {source}" if target else f"if not ({source}): return {number}"
            for number, (target, source, _) in enumerate(lines)
        ]
        body.append(f"return ({_listed(sizes)}), {_listed(self.kept)}")
        return [f"def prepare({self.names}):", *(f" {line}" for line in body)]

    def run(self) -> list[str]:
        unwrap, signature = [], []
        for number, leaf in enumerate(self.leaves):
            name = f"a{number}"
            if isinstance(leaf, Table):
                unwrap.append(f"{name} = {name}.array")
                signature.append(f"{name}.tobytes()")
            is_array = isinstance(leaf, Table | Traced)
            signature.append(f"{name}.shape, {name}.dtype" if is_array else name)
        body = [
            *unwrap,
            f"signature, known = ({_listed(signature)}), recording._known",
            "if signature != known[0]:",
            f" known = recording._learn(signature, {self.names})",
            " if known is None: return None",
            f"_, sizes, {_listed([f'k{number}' for number in range(len(self.kept))])} = known",
            *self.before,
            f"in_arena(linked, ({_listed(self.arguments)}), sizes)",
            *self.after,
            f"return [{_listed(self.results)}]",
        ]
        return [f"def run(recording, {self.names}):", *(f" {line}" for line in body)]


def _listed(sources: Sequence[str]) -> str:
    return "".join(f"{source}, " for source in sources)
