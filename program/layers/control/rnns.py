"""Recurrent networks whose step is a block of the user's own."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from feedline.program.dtypes import DTypeLike
from feedline.program.errors import Origin, user_origin
from feedline.program.exports import export
from feedline.program.graph import Block, Variable, default_main_program
from feedline.program.graph.dynamic_rnn import rewrite_as_while
from feedline.program.layers.layer import Layer
from feedline.program.ops.base import Spec, agree
from feedline.program.ops.control import scans
from feedline.program.ops.fill import FillBatch
from feedline.program.ops.math import Assign


@dataclass
class _Memory:
    initial: Variable
    old: Variable
    new: Variable | None
    reordered: bool = False


class _RNN:
    """Collects a step's inputs, memories and outputs. Subclasses give `_complete`."""

    def __init__(self, kind: str, name: str | None) -> None:
        self._layer = Layer(kind, name)
        self._body: Block | None = None
        self._inputs: list[tuple[Variable, Variable]] = []  # the whole, and a step of it
        self._memories: dict[str, _Memory] = {}
        self._steps: list[Variable] = []
        self._results: list[Variable] | None = None

    @contextmanager
    def _step(self) -> Iterator[None]:
        if self._body is not None or self._results is not None:
            raise ValueError(f"A {type(self).__name__} has only one block.")
        origin, self._layer.block = user_origin(), default_main_program().current_block()
        with default_main_program().in_new_block() as self._body:
            yield
        body, self._body = self._body, None
        if not self._inputs:
            raise ValueError(f"Call step_input() in the block of a {type(self).__name__}.")
        self._results = self._complete(body, origin)

    def _complete(self, body: Block, origin: Origin) -> list[Variable]:
        raise NotImplementedError

    def _inside(self, method: str, *arguments: object) -> Block:
        if self._body is None:
            raise ValueError(f"Call {type(self).__name__}.{method}() inside its block.")
        for argument in arguments:
            if not isinstance(argument, Variable):
                raise TypeError(f"{method} takes Variables, not {argument!r}.")
        return self._body

    def _own(self, body: Block, value: Variable) -> Variable:
        """The value at this point of the step, whatever is assigned to its variable later."""
        own: Variable = body.apply(Assign(), (value,), self._layer.temporary_name)
        return own

    def _remember(self, body: Block, initial: Variable, spec: Spec, reordered: bool) -> Variable:
        old = body.create_var(self._layer.temporary_name(), *spec)
        self._memories[old.name] = _Memory(initial, old, None, reordered)
        return old

    def _update(self, old: Variable, new: Variable) -> None:
        body = self._inside("update_memory", old, new)
        if old.name not in self._memories:
            raise ValueError(f"update_memory takes what memory() returned, not {old!r}.")
        self._memories[old.name].new = self._own(body, new)

    def _states(self) -> tuple[list[Variable], list[str], list[str]]:
        """The initial values, and the names of the old and the new ones."""
        memories = self._memories.values()
        for memory in memories:
            if memory.new is None:
                raise ValueError(f"Call update_memory() for the memory made at {memory.old.origin}")
        return (
            [memory.initial for memory in memories],
            [memory.old.name for memory in memories],
            [memory.new.name for memory in memories if memory.new is not None],
        )

    def output(self, *outputs: Variable) -> None:
        body = self._inside("output", *outputs)
        self._steps += [self._own(body, output) for output in outputs]

    def __call__(self, *args: object, **kwargs: object) -> Variable | list[Variable]:
        """All steps of each output: a list, unless there is just one."""
        if not self._results:
            raise ValueError(f"Call a {type(self).__name__} after a block that calls output().")
        return self._results[0] if len(self._results) == 1 else self._results


@export("layers.control_flow")
class StaticRNN(_RNN):
    """Steps along the first axis of its inputs."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__("static_rnn", name)

    @property
    def seq_len(self) -> int | None:
        return max((whole.shape[0] for whole, _ in self._inputs), default=None)

    def step(self) -> AbstractContextManager[None]:
        return self._step()

    def step_input(self, x: Variable) -> Variable:
        body = self._inside("step_input", x)
        if self._inputs and not agree(self._inputs[0][0].shape[:1], x.shape[:1]):
            raise ValueError(f"{x!r} has not as many steps as {self._inputs[0][0]!r}.")
        # The block knows a step by the name of the whole, so the whole needs a name of its own.
        whole = self._layer.result(Assign(), x)
        self._inputs.append((whole, step := body.create_var(whole.name, x.shape[1:], x.dtype)))
        return step

    def memory(
        self,
        init: Variable | None = None,
        shape: Sequence[int] | None = None,
        batch_ref: Variable | None = None,
        init_value: float = 0.0,
        init_batch_dim_idx: int = 0,
        ref_batch_dim_idx: int = 1,
    ) -> Variable:
        """Starts as `init`, or filled at `shape` with the batch size of `batch_ref`'s whole."""
        if init is None:
            if shape is None or batch_ref is None:
                raise ValueError("memory needs either init, or shape and batch_ref.")
            self._inside("memory", batch_ref)
            axes = {"input_dim_idx": ref_batch_dim_idx, "output_dim_idx": init_batch_dim_idx}
            op = FillBatch.of(list(shape), batch_ref.dtype, init_value, **axes)
            init = self._layer.result(op, self._layer.block.var(batch_ref.name))
        return self._remember(self._inside("memory", init), init, Spec(*init.spec[:2]), False)

    def update_memory(self, mem: Variable, var: Variable) -> None:
        self._update(mem, var)

    def step_output(self, o: Variable) -> None:
        self.output(o)

    def _complete(self, body: Block, origin: Origin) -> list[Variable]:
        outer, (initial, olds, news) = self._layer.block, self._states()
        wholes = [whole for whole, _ in self._inputs]
        results = [outer.create_var(y.name, (self.seq_len, *y.shape), y.dtype) for y in self._steps]
        op = scans.Recurrent(sub_block=body.idx, ex_states=olds, states=news, has_states=bool(olds))
        outer.append(op, (wholes, initial), (results,), origin=origin)
        return results


@export("layers.control_flow")
class DynamicRNN(_RNN):
    """Steps along sequences. A step has a row for each that is still running, longest first."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__("dynamic_rnn", name)
        self._level = 0

    def block(self) -> AbstractContextManager[None]:
        return self._step()

    def step_input(self, x: Variable, level: int = 0) -> Variable:
        body = self._inside("step_input", x)
        self._level = self._level if self._inputs else level
        levels = max(x.lod_level - self._level - 1, 0)
        step = body.create_var(self._layer.temporary_name(), (-1, *x.shape[1:]), x.dtype, levels)
        self._inputs.append((x, step))
        return step

    def static_input(self, x: Variable) -> Variable:
        """The entries of x that belong to the running sequences."""
        self._require_input("static_input")
        static = self.memory(x, need_reorder=True)
        self._memories[static.name].new = static
        return static

    def memory(
        self,
        init: Variable | None = None,
        shape: Sequence[int] | None = None,
        value: float = 0.0,
        need_reorder: bool = False,
        dtype: DTypeLike = "float32",
    ) -> Variable:
        """Starts as `init`, which `need_reorder` sorts as the sequences are, or filled."""
        if init is None:
            if shape is None:
                raise ValueError("memory needs either init or shape.")
            self._require_input("memory")
            op = FillBatch.of([-1, *shape], dtype, value)
            init = self._layer.result(op, self._inputs[0][0])
        body = self._inside("memory", init)
        return self._remember(body, init, init.spec.like((-1, *init.shape[1:])), bool(need_reorder))

    def update_memory(self, ex_mem: Variable, new_mem: Variable) -> None:
        self._update(ex_mem, new_mem)

    def _require_input(self, method: str) -> None:
        self._inside(method)
        if not self._inputs:
            raise ValueError(f"Call step_input() before {method}().")

    def _complete(self, body: Block, origin: Origin) -> list[Variable]:
        outer, (initial, olds, news) = self._layer.block, self._states()
        wholes, steps = map(list, zip(*self._inputs, strict=True))
        results = [
            outer.create_var(self._layer.temporary_name(), (-1, *y.shape[1:]), y.dtype, 1)
            for y in self._steps
        ]
        op = scans.DynamicRecurrent(
            sub_block=body.idx,
            step_inputs=[step.name for step in steps],
            step_outputs=[step.name for step in self._steps],
            ex_states=olds,
            states=news,
            reordered=[memory.reordered for memory in self._memories.values()],
        )
        operator = outer.append(op, (wholes, initial), (results,), origin=origin)
        carried = map(body.var, [*op.step_inputs, *op.step_outputs, *olds, *news])
        if self._level or any(var.lod_level for var in carried):
            rewrite_as_while(outer, operator, self._level)
        return results
