"""CUDA source for one launch: independent nests, each on a range of blocks of its own.

A kernel takes pointers and the run-time sizes, so it serves every batch size and every arena.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline.executor.cuda.generate.expressions import C_TYPES, expression, identity, literal
from feedline.executor.fusion.nest import EFFECTS, Nest, Step
from feedline.executor.tape.ir import Instruction
from feedline.executor.tape.sizes import Int, Size, peak, polynomial, same
from feedline.executor.tape.views import Buffer, View

THREADS = 256  # in a block
_INT_LIMIT = 2**31 - 2**24  # up to here, indices fit 32 bits, which a GPU divides much faster

PRELUDE = """\
typedef unsigned long long u64;
static __device__ u64 mix(u64 z) {  // SplitMix64's finaliser
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ULL;
  z = (z ^ z >> 27) * 0x94d049bb133111ebULL;
  return z ^ z >> 31;
}
static __device__ float uniform(u64 seed, u64 at) {
  return (mix(mix(seed) + at * 0x9e3779b97f4a7c15ULL) >> 40) / 16777216.0f;
}
// Replaces `old`, the T at `at`, with MERGED, by swapping words of the type Word.
#define ATOMIC(T, Word, at, MERGED) { \\
  union { T value; Word word; } was, now; \\
  was.value = at; \\
  for (;;) { \\
    const T old = was.value; \\
    now.value = MERGED; \\
    const Word found = atomicCAS((Word*)&at, was.word, now.word); \\
    if (found == was.word) break; \\
    was.word = found; \\
  } \\
}
"""


@dataclass(eq=False)
class Pass:
    """A nest in which each thread takes one in `ways` of the iterations along `axes`."""

    nest: Nest
    axes: Sequence[int]  # that it reduces
    ways: int = 1
    partials: Mapping[int, View] = field(default_factory=dict)  # in the place of these args

    @property
    def reads(self) -> list[View]:
        steps = (step for step in self.nest.body if step.kind in ("load", "gather"))
        return [_reach(step, self.nest.args[step.arg]) for step in steps]

    @property
    def writes(self) -> list[View]:
        steps = (step for step in self.nest.body if step.kind in EFFECTS)
        return [_reach(step, self.target(step)) for step in steps]

    def target(self, step: Step) -> View:
        is_partial = step.kind == "reduce" and self.ways > 1
        view: View = (self.partials if is_partial else self.nest.args)[step.arg]
        return view

    @property
    def threads(self) -> Int:
        return self.ways * math.prod(n for a, n in enumerate(self.nest.shape) if a not in self.axes)


def _reach(step: Step, view: View) -> View:
    """What a step may touch. An index can lead anywhere in the buffer."""
    if step.kind in ("gather", "scatter"):
        return View(view.buffer, 0, (view.buffer.nbytes,), (1,), np.dtype(np.uint8))
    return view


@dataclass(frozen=True, eq=False)
class Launch(Instruction):
    passes: Sequence[Pass]
    source: str  # of the kernel, from its list of parameters on
    arguments: Sequence[Buffer | Size]  # and last a seed, if it draws
    draws: bool
    blocks: Int

    @classmethod
    def of(cls, passes: Sequence[Pass]) -> "Launch":
        kernel = _Kernel(passes)
        arguments: list[Buffer | Size] = [*kernel.pointers, *kernel.symbols.values()]
        blocks = sum((each.threads + THREADS - 1) // THREADS for each in passes)
        label = passes[0].nest.label
        return cls(
            "launch",
            None,
            (),
            passes,
            kernel.source,
            arguments,
            kernel.draws > 0,
            blocks,
            label=label,
        )

    @property
    def reads(self) -> list[View]:
        return [view for each in self.passes for view in each.reads]

    @property
    def writes(self) -> list[View]:
        return [view for each in self.passes for view in each.writes]


class _Kernel:
    """Buffers are `pn` and symbols `sn`, in order of appearance. Coordinates are `cn`."""

    def __init__(self, passes: Sequence[Pass]) -> None:
        self.pointers: dict[Buffer, str] = {}
        self.symbols: dict[int, Size] = {}
        self.draws = 0
        self._index = "int"
        lines = ["long long block = blockIdx.x, blocks;"]
        for each in passes:
            lines += self._pass(each)
        written = {view.buffer for each in passes for view in each.writes}
        parameters = [
            *(
                f"{'const ' * (b not in written)}char* __restrict__ {p}"
                for b, p in self.pointers.items()
            ),
            *(f"long long s{number}" for number in range(len(self.symbols))),
            *["long long seed"] * (self.draws > 0),
        ]
        self.source = "\n".join([f"({', '.join(parameters)}) {{", *_indented(lines), "}", ""])

    def _size(self, size: Int, kind: str | None = None) -> str:
        if not isinstance(size, Size):
            return f"({size})" if size < 0 else str(size)
        for number in (number for monomial, _ in size.terms for number in monomial):
            self.symbols.setdefault(number, polynomial(size.symbols, [((number,), 1)]))
        names = {number: f"s{at}" for at, number in enumerate(self.symbols)}
        products = (" * ".join([str(c), *map(names.__getitem__, m)]) for m, c in size.terms)
        return f"({kind or self._index})({' + '.join(products)})"

    def _element(self, view: View, coordinates: Sequence[str], further: str = "") -> str:
        pointer = self.pointers.setdefault(view.buffer, f"p{len(self.pointers)}")
        parts = [] if same(view.offset, 0) else [self._size(view.offset)]
        for at, size, stride in zip(coordinates, view.shape, view.strides, strict=True):
            if not (same(size, 1) or same(stride, 0)):
                parts.append(f"{at} * {self._size(stride)}")
        return f"*({C_TYPES[view.dtype.name]}*)({pointer} + ({' + '.join(parts) or 0}){further})"

    def _pass(self, each: Pass) -> Iterator[str]:
        shape, views = each.nest.shape, (*each.reads, *each.writes)
        reaches = [each.threads, math.prod(shape), *(view.buffer.nbytes for view in views)]
        index = self._index = "int" if all(peak(n) < _INT_LIMIT for n in reaches) else "long long"
        threads = self._size(each.threads)
        yield f"blocks = ({threads} + {THREADS - 1}) / {THREADS};"
        yield "if (block < blocks) {"
        yield f"  const {index} t = ({index})block * {THREADS} + threadIdx.x;"
        yield f"  if (t >= {threads}) return;"
        yield from _indented(list(self._thread(each)))
        yield from ("  return;", "}", "block -= blocks;")

    def _thread(self, each: Pass) -> Iterator[str]:
        nest = each.nest
        axes = [(f"c{axis}", size) for axis, size in enumerate(nest.shape)]
        coordinates = [name for name, _ in axes]
        body = [self._statement(each, at, coordinates) for at in range(len(nest.body))]
        totals = {at: step for at, step in enumerate(nest.body) if step.kind == "reduce"}
        if not totals:
            yield from (*self._unravel("t", axes), *body)
            return
        reduced = [axes[axis] for axis in each.axes]
        kept, way = [a for at, a in enumerate(axes) if at not in each.axes], [("way", each.ways)]
        yield from self._unravel("t", kept + way if len(axes) - 1 in each.axes else way + kept)
        for at, step in totals.items():
            yield f"{C_TYPES[step.dtype.name]} v{at} = {identity(step.name, step.dtype)};"
        length = self._size(math.prod(size for _, size in reduced))
        yield f"for ({self._index} r = way; r < {length}; r += {each.ways}) {{"
        yield from _indented([*self._unravel("r", reduced), *body])
        yield "}"
        for at, step in totals.items():
            place = ["way"] * (each.ways > 1) + coordinates
            yield f"{self._element(each.target(step), place)} = v{at};"

    def _unravel(self, flat: str, axes: Sequence[tuple[str, Int]]) -> Iterator[str]:
        """Declare the coordinates of `flat` along some axes, given outermost first."""
        for at, (name, size) in enumerate(axes):
            inner = self._size(math.prod(size for _, size in axes[at + 1 :]))
            wrapped = f" % {self._size(size)}" if at else ""
            yield f"const {self._index} {name} = {flat} / ({inner}){wrapped};"

    def _statement(self, each: Pass, at: int, coordinates: Sequence[str]) -> str:
        step = each.nest.body[at]
        arg: Any = each.nest.args[step.arg] if step.arg >= 0 else None
        values, kind = [f"v{operand}" for operand in step.operands], C_TYPES[step.dtype.name]
        if step.kind == "store":
            return f"{self._element(arg, coordinates)} = {values[0]};"
        if step.kind == "reduce":
            return f"v{at} = {expression(step.name, [f'v{at}', *values], step.dtype)};"
        if step.kind == "scatter":
            return _scatter(step, self._element(arg, coordinates, f" + {values[1]}"), values[0])
        if step.kind == "index":  # wraps as in CuPy: to raise, the host would have to wait
            i, n = values
            wrapped = f"(u64){i} < (u64){n} ? {i} : ({i} % {n} + {n}) % {n}"
            return f"if (!{n}) return; const {kind} v{at} = {wrapped};"
        return f"const {kind} v{at} = {self._value(each, step, arg, values, coordinates)};"

    def _value(
        self, each: Pass, step: Step, arg: Any, values: list[str], coordinates: Sequence[str]
    ) -> str:
        if step.kind == "constant":
            return literal(np.frombuffer(step.name, step.dtype)[0])
        if step.kind == "scalar":
            number = self._size(arg.size, "long long")
            return f"__longlong_as_double({number})" if arg.is_float else number
        if step.kind in ("load", "gather"):
            return self._element(arg, coordinates, "".join(f" + {value}" for value in values))
        if step.kind == "uniform":
            self.draws += 1
            flat = "0"
            for name, size in zip(coordinates, each.nest.shape, strict=True):
                flat = f"({flat}) * {self._size(size)} + {name}"
            return f"uniform((u64)seed + {self.draws}, {flat})"
        if step.kind == "cast":
            return values[0]
        return expression(step.name, values, each.nest.body[step.operands[-1]].dtype)


def _scatter(step: Step, element: str, value: str) -> str:
    if step.name == "copy":
        return f"{element} = {value};"
    if step.name == "add" and step.dtype.name in ("float32", "float64", "int32"):
        return f"atomicAdd(&{element}, {value});"
    word = "u64" if step.dtype.itemsize == 8 else "unsigned"
    merged = expression(step.name, ["old", value], step.dtype)
    return f"ATOMIC({C_TYPES[step.dtype.name]}, {word}, {element}, {merged})"


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"  {line}" for line in lines]
