"""A loop nest with a straight-line body, which each device renders in its own language."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from feedline.executor.fusion.members import Member, split, walk
from feedline.executor.tape.ir import Gather, Instruction, Reduce, Scalar, Scatter, Uniform
from feedline.executor.tape.sizes import Int, Size, key, same
from feedline.executor.tape.views import Buffer, Shape, View

DType = np.dtype[Any]
EFFECTS = "store", "reduce", "scatter"
_READS = "load", "gather"
_INT64 = np.dtype(np.int64)


class Step(NamedTuple):
    """One value or effect of an iteration. Operands number earlier steps, and `arg` a Nest's arg.

    constant  `name` is the value's bytes
    scalar    the Scalar `arg`
    load      this iteration's element of the view `arg`
    cast      the operand as `dtype`
    apply     the ufunc `name`, or "where", of operands that have the types it computes in
    index     (i, n): i, counted from the end if negative. Outside -n to n - 1 it is an error
    gather    (offset,): like load, but so many bytes further on
    uniform   a fresh draw from [0, 1). Its `arg` is None, and only sets it apart from other draws
    store     (value,) to this iteration's element of the view `arg`
    reduce    (value,) merged by the ufunc `name` along the axes where `arg` has strides of zero
    scatter   (value, offset): merged by `name`, or "copy", with the element that gather would read
    """

    kind: str
    dtype: DType
    operands: tuple[int, ...] = ()
    arg: int = -1
    name: Any = None


@dataclass(frozen=True, eq=False)
class Nest(Instruction):
    """Runs `body` at each index of `shape`. Every view in `args` has that shape.

    Iterations touch different elements, except through `reduce` and `scatter`. All reductions are
    along the same axes, and a body has no scatter beside them. `labels` has each step's operator.
    """

    shape: Shape
    body: tuple[Step, ...]
    labels: tuple[Any, ...]

    @property
    def writes(self) -> list[View]:
        return [self.args[step.arg] for step in self.body if step.kind in EFFECTS]

    @property
    def donors(self) -> dict[Buffer, list[Buffer]]:
        """For each result, the operands whose memory it may take if nothing later needs them."""
        uses = [(self.args[s.arg], s.kind) for s in self.body if s.kind in (*EFFECTS, *_READS)]

        def can_overwrite(out: View, buffer: Buffer) -> bool:
            own = [(view, kind) for view, kind in uses if view.buffer is buffer]
            return all(kind == "load" and view.same_layout(out) for view, kind in own)

        return {
            out.buffer: [view.buffer for view, _ in uses if can_overwrite(out, view.buffer)]
            for out, kind in uses
            if kind == "store" and out.buffer.is_temporary and out.is_whole
        }

    @property
    def merged_axes(self) -> list[int]:
        """Those along which different iterations may write to one element."""
        targets = [self.args[step.arg] for step in self.body if step.kind in ("reduce", "scatter")]
        return [a for a in range(len(self.shape)) if any(same(t.strides[a], 0) for t in targets)]


def loop_types(name: str, dtypes: Sequence[DType]) -> Sequence[DType]:
    """What NumPy would convert each operand of a Map to, and then the result's type."""
    if name == "copy":
        return dtypes[0], dtypes[0]
    if name == "where":
        return np.dtype(bool), *[np.result_type(*dtypes[1:])] * 3
    return getattr(np, name).resolve_dtypes((*dtypes, None))  # type: ignore[no-any-return]


def build_nest(
    members: Sequence[Member], shape: Shape, is_shared: Callable[[Buffer], bool]
) -> Nest:
    """Only what is written to shared buffers reaches memory."""
    body = _Body(shape)
    for member in members:
        body.add(member)
    for view, value, label in body.results.values():
        if is_shared(view.buffer):
            body.label = label
            body.step("store", view.dtype, (value,), body.arg(view))
    return body.finish()


class _Body:
    def __init__(self, shape: Shape) -> None:
        self.shape, self.label = shape, None
        self.results: dict[Any, tuple[View, int, Any]] = {}  # by walk: the last value written
        self._steps: list[Step] = []
        self._labels: list[Any] = []
        self._args: list[Any] = []
        self._numbers: dict[Any, int] = {}  # of steps and of args, so that each exists once

    def step(self, *fields: Any, **named: Any) -> int:
        step = Step(*fields, **named)
        if step.kind in EFFECTS or step not in self._numbers:
            self._numbers[step] = len(self._steps)
            self._steps.append(step)
            self._labels.append(self.label)
        return self._numbers[step]

    def arg(self, item: View | Scalar) -> int:
        identity = walk(item) if isinstance(item, View) else key(tuple(item))
        if identity not in self._numbers:
            self._numbers[identity] = len(self._args)
            self._args.append(split(item, self.shape) if isinstance(item, View) else item)
        return self._numbers[identity]

    def add(self, member: Member) -> None:
        instruction, out, args = member.instruction, member.out, member.args
        self.label, name = instruction.label, instruction.name
        if isinstance(instruction, Reduce):
            self.step("reduce", out.dtype, (self._read(args[0], out.dtype),), self.arg(out), name)
            return
        if isinstance(instruction, Scatter):
            offset = self._offset(args[1], instruction.out, instruction.axis)
            operands = self._read(args[0], out.dtype), offset
            self.step("scatter", out.dtype, operands, self.arg(out), name)
            return
        if isinstance(instruction, Gather):
            offset = self._offset(args[1], instruction.args[0], instruction.axis)
            value = self.step("gather", args[0].dtype, (offset,), self.arg(args[0]))
        elif isinstance(instruction, Uniform):
            value = self.step("uniform", out.dtype, (), len(self._args))
            self._args.append(None)  # a place of its own, so that two draws never count as one
        else:
            *types, result = loop_types(name, [arg.dtype for arg in args])
            values = tuple(map(self._read, args, types))
            value = values[0] if name == "copy" else self.step("apply", result, values, name=name)
        self.results[walk(out)] = out, self._cast(value, out.dtype), self.label

    def _read(self, operand: Any, dtype: DType) -> int:
        if isinstance(operand, Scalar):
            value = self.step("scalar", operand.dtype, (), self.arg(operand))
        elif not isinstance(operand, View):
            value = self.step("constant", operand.dtype, name=operand.tobytes())
        elif (known := self.results.get(walk(operand))) is not None:
            value = known[1]
        else:
            value = self.step("load", operand.dtype, (), self.arg(operand))
        return self._cast(value, dtype)

    def _cast(self, value: int, dtype: DType) -> int:
        return value if self._steps[value].dtype == dtype else self.step("cast", dtype, (value,))

    def _integer(self, size: Int) -> int:
        return self._read(
            Scalar(size, _INT64) if isinstance(size, Size) else np.int64(size), _INT64
        )

    def _offset(self, index: View, indexed: View, axis: int) -> int:
        operands = self._read(index, _INT64), self._integer(indexed.shape[axis])
        checked = self.step("index", _INT64, operands), self._integer(indexed.strides[axis])
        return self.step("apply", _INT64, checked, name="multiply")

    def finish(self) -> Nest:
        """Without the steps that lead to no effect, and the args that only they used."""
        live: set[int] = set()
        for number, step in reversed(list(enumerate(self._steps))):
            if step.kind in EFFECTS or number in live:
                live.update((number, *step.operands))
        steps = {old: new for new, old in enumerate(sorted(live))}
        args: dict[int, int] = {}
        body = []
        for step in map(self._steps.__getitem__, steps):
            arg = args.setdefault(step.arg, len(args)) if step.arg >= 0 else -1
            body.append(step._replace(operands=tuple(steps[o] for o in step.operands), arg=arg))
        labels = tuple(self._labels[number] for number in steps)
        kept = tuple(self._args[number] for number in args)
        return Nest("nest", None, kept, self.shape, tuple(body), labels, label=self.label)
