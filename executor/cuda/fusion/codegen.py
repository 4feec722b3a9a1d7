"""CUDA source for one launch: independent loops, each on a range of blocks of its own.

Shapes, strides and arena offsets are constants in the source, so a kernel takes only pointers.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from feedline.executor.cuda.fusion.expressions import C_TYPES, DType, expression, literal
from feedline.executor.cuda.fusion.lower import Fold, Spread
from feedline.executor.cuda.fusion.schedule import Group
from feedline.executor.tape.ir import Buffer, Instruction, Operand, View

THREADS = 256  # in a block
_INT_LIMIT = 1 << 30  # up to here, indices fit 32 bits, which a GPU divides much faster


class Loop:
    """A group's instructions as one thread's statements, with its values held in registers.

    The coordinate along axis n is `cn`. Only what is written to `shared` buffers reaches memory.
    """

    def __init__(self, group: Group, shared: Collection[Buffer]) -> None:
        self.reads: list[View] = []
        self.writes: list[View] = []
        self._pointers: dict[Buffer, tuple[str, DType]] = {}
        self._registers: dict[Any, str] = {}
        self._statements: list[str] = []
        self._folds = group.folds
        results: dict[Any, View] = {}
        for instruction in group.instructions:
            if isinstance(instruction, Fold):
                self._accumulate(instruction)
            else:
                assert instruction.out is not None
                value = self._name(instruction.out.dtype, self._evaluate(instruction))
                self._registers[_key(instruction.out)] = value
                results[_key(instruction.out)] = instruction.out
        for key, view in results.items():
            if view.buffer in shared:
                self._statements.append(f"{self._element(view)} = {self._registers[key]};")
                self.writes.append(view)
        self._totals = [
            f"{self._element(fold.out, ['way', *_coordinates(fold.args[0])])} = total{number};"
            for number, fold in enumerate(self._folds)
        ]
        # Threads follow the memory order of `_lead`.
        self._lead = [*(f.args[0] for f in self._folds), *self.writes, *results.values()][0]
        self.writes += [fold.out for fold in self._folds]
        self.threads = self._folds[0].out.size if self._folds else self._lead.size
        self.blocks = -(-self.threads // THREADS)

    def _name(self, dtype: DType, value: str) -> str:
        name = f"v{len(self._statements)}"
        self._statements.append(f"const {C_TYPES[dtype.name]} {name} = {value};")
        return name

    def _element(self, view: View, coordinates: Sequence[str] = ()) -> str:
        pointer, _ = self._pointers.setdefault(view.buffer, (f"b{len(self._pointers)}", view.dtype))
        item = view.dtype.itemsize
        axes = zip(coordinates or _coordinates(view), view.shape, view.strides, strict=True)
        terms = [f"{at} * {stride // item}" for at, size, stride in axes if size > 1 and stride]
        return f"{pointer}[{' + '.join([str(view.offset // item), *terms])}]"

    def _operand(self, operand: Operand) -> tuple[str, DType]:
        if not isinstance(operand, View):
            return literal(operand), operand.dtype  # type: ignore[arg-type]
        if _key(operand) not in self._registers:
            self._registers[_key(operand)] = self._name(operand.dtype, self._element(operand))
            self.reads.append(operand)
        return self._registers[_key(operand)], operand.dtype

    def _evaluate(self, instruction: Instruction) -> str:
        if isinstance(instruction, Spread):
            return self._spread(instruction)
        operands = list(map(self._operand, instruction.args))
        return expression(instruction.name, operands, instruction.writes[0].dtype)

    def _spread(self, spread: Spread) -> str:
        (source,), inside, coordinates = spread.args, [], []
        for axis, (start, step) in enumerate(zip(spread.starts, spread.steps, strict=True)):
            at = f"(c{axis} - {start})"
            coordinates.append(at if step == 1 else f"{at} / {step}")
            if source.shape[axis] < spread.out.shape[axis]:
                inside.append(f"{at} >= 0 && {at} <= {step * (source.shape[axis] - 1)}")
                inside += [f"{at} % {step} == 0"] * (step > 1)
        self.reads.append(source)
        return f"{' && '.join(inside)} ? {self._element(source, coordinates)} : 0"

    def _accumulate(self, fold: Fold) -> None:
        total, value = f"total{self._folds.index(fold)}", self._operand(fold.args[0])
        merged = expression(fold.name, [(total, fold.out.dtype), value], fold.out.dtype)
        self._statements.append(f"{total} = r == way ? {value[0]} : ({merged});")

    def source(self, first_block: int, addresses: Mapping[Buffer, str]) -> Iterator[str]:
        reach = max([self._lead.size, *(buffer.nbytes for buffer in self._pointers)])
        index = "int" if reach < _INT_LIMIT else "long long"
        yield f"const {index} t = ({index})(blockIdx.x - {first_block}) * {THREADS} + threadIdx.x;"
        yield f"if (t >= {self.threads}) return;"
        for buffer, (pointer, dtype) in self._pointers.items():
            kind = C_TYPES[dtype.name]
            yield f"{kind}* __restrict__ {pointer} = ({kind}*)({addresses[buffer]});"
        if self._folds:
            yield from self._reduction(index)
        else:
            yield from _unravel(index, "t", self._axes(range(len(self._lead.shape))))
            yield from self._statements

    def _reduction(self, index: str) -> Iterator[str]:
        fold, rank = self._folds[0], len(self._lead.shape)
        ways, reduced = fold.out.shape[0], self._axes(fold.axes)
        kept = self._axes([axis for axis in range(rank) if axis not in fold.axes])
        way = [("way", ways)]
        yield from _unravel(index, "t", way + kept if fold.out.order[0] == 0 else kept + way)
        for number, each in enumerate(self._folds):
            yield f"{C_TYPES[each.out.dtype.name]} total{number} = 0;"
        length = math.prod(size for _, size in reduced)
        yield f"for ({index} r = way; r < {length}; r += {ways}) {{"
        yield from _indented([*_unravel(index, "r", reduced), *self._statements])
        yield "}"
        yield from self._totals

    def _axes(self, wanted: Collection[int]) -> list[tuple[str, int]]:
        return [(f"c{axis}", self._lead.shape[axis]) for axis in self._lead.order if axis in wanted]


class Kernel:
    def __init__(self, loops: Sequence[Loop]) -> None:
        self.loops = loops
        self.blocks = sum(loop.blocks for loop in loops)
        self.reads = [view for loop in loops for view in loop.reads]
        self.writes = [view for loop in loops for view in loop.writes]

    @cached_property
    def arrays(self) -> list[Buffer]:
        """The parameters that follow the arena."""
        buffers = dict.fromkeys(view.buffer for view in (*self.reads, *self.writes))
        return [buffer for buffer in buffers if not buffer.is_temporary]

    def source(self, name: str, offsets: Mapping[Buffer, int]) -> str:
        written, parameters = {view.buffer for view in self.writes}, ["char* arena"]
        addresses = {
            view.buffer: f"arena + {offsets.get(view.buffer)}"
            for view in (*self.reads, *self.writes)
        }
        for number, buffer in enumerate(self.arrays):
            parameters.append(f"{'const ' * (buffer not in written)}char* p{number}")
            addresses[buffer] = f"p{number}"
        lines, first = [], 0
        for loop in self.loops:
            lines.append(f"if (blockIdx.x < {first + loop.blocks}) {{")
            lines += [*_indented([*loop.source(first, addresses), "return;"]), "}"]
            first += loop.blocks
        heading = f'extern "C" __global__ void {name}({", ".join(parameters)}) {{'
        return "\n".join([heading, *_indented(lines), "}", ""])


def _key(view: View) -> tuple[Buffer, int, tuple[int, ...]]:
    """Equal for two views of one loop if they give each thread the same element."""
    axes = zip(view.shape, view.strides, strict=True)
    return view.buffer, view.offset, tuple(stride for size, stride in axes if size > 1)


def _coordinates(view: View) -> list[str]:
    return [f"c{axis}" for axis in range(len(view.shape))]


def _unravel(index: str, flat: str, axes: Sequence[tuple[str, int]]) -> Iterator[str]:
    """Declare the coordinates of `flat` along some axes, given outermost first."""
    inner = math.prod(size for _, size in axes)
    for name, size in axes:
        inner //= size
        yield f"const {index} {name} = {flat} / {inner} % {size};"


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"  {line}" for line in lines]
