"""A program: variables, and the operators that run on them in order."""

import copy
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

from feedline.program import unique_name
from feedline.program.dtypes import DTypeLike, VarType
from feedline.program.errors import user_origin
from feedline.program.graph.operator import Operator, Role, by_slot
from feedline.program.graph.pruning import needed_operators
from feedline.program.graph.variable import Parameter, Variable
from feedline.program.ops.base import Op

V = TypeVar("V", bound=Variable)


class Block:
    """A program's contents. Without control flow there is exactly one block."""

    idx = 0

    def __init__(self, program: "Program") -> None:
        self.program = program
        self.vars: dict[str, Variable] = {}
        self.ops: list[Operator] = []

    def var(self, name: str) -> Variable:
        if name not in self.vars:
            import difflib

            close = difflib.get_close_matches(str(name), self.vars, n=3)
            hint = f" Did you mean {' or '.join(map(repr, close))}?" if close else ""
            raise ValueError(f"This program has no variable named {name!r}.{hint}")
        return self.vars[name]

    def has_var(self, name: str) -> bool:
        return name in self.vars

    def all_parameters(self) -> list[Parameter]:
        return list(self.iter_parameters())

    def iter_parameters(self) -> Iterator[Parameter]:
        return (var for var in self.vars.values() if isinstance(var, Parameter))

    def add(self, var: V) -> V:
        self.vars[var.name] = var
        self.program.version += 1
        return var

    def adopt(self, var: V) -> V:
        """Add a copy of another program's variable."""
        twin = copy.copy(var)
        twin.block = self
        return self.add(twin)

    def create_var(
        self,
        name: str | None = None,
        shape: Sequence[int | None] = (),
        dtype: DTypeLike = "float32",
        lod_level: int = 0,
        type: VarType = VarType.LOD_TENSOR,
        **flags: bool,
    ) -> Variable:
        name = name or unique_name.generate("_generated_var")
        return self.add(Variable(self, name, shape, dtype, lod_level, **flags))

    def append(
        self, op: Op, inputs: tuple[Any, ...], outputs: Any, first: bool = False
    ) -> Operator:
        """Add an operator, last or first. Each slot takes a Variable, a list of them or None."""
        operator = Operator(
            op,
            tuple(self._names(group) for group in by_slot(op.inputs, inputs)),
            tuple(self._names(group) for group in by_slot(op.outputs, outputs)),
            self.program.role,
            user_origin(),
        )
        self.insert(0 if first else len(self.ops), operator)
        return operator

    def insert(self, position: int, operator: Operator) -> None:
        self.ops.insert(position, operator)
        self.program.version += 1

    def _names(self, group: list[Variable]) -> tuple[str, ...]:
        for var in group:
            if var.name in self.vars:
                continue
            if not (var.persistable or var.is_data):
                raise ValueError(
                    f"Variable {var.name!r} belongs to another program. Build the layers that "
                    "use it under the same program_guard."
                )
            self.adopt(var)
        return tuple(var.name for var in group)

    def append_op(self, type: str, *args: object, **kwargs: object) -> None:
        raise NotImplementedError(
            f"Block.append_op(type={type!r}) is not supported. Build the op with fluid.layers."
        )


class Program:
    def __init__(self) -> None:
        self._block = Block(self)
        self.random_seed = 0  # the seed of random ops built from now on; 0 is unpredictable
        self.role = Role.FORWARD  # of operators added from now on
        self.version = 0  # grows with every change, which retires compiled plans
        self.plans: dict[Any, Any] = {}  # the executor's, kept here to die with the program

    num_blocks = 1

    @property
    def blocks(self) -> list[Block]:
        return [self._block]

    def global_block(self) -> Block:
        return self._block

    current_block = global_block

    def block(self, index: int) -> Block:
        return self.blocks[index]

    def list_vars(self) -> Iterator[Variable]:
        return iter(list(self._block.vars.values()))

    def all_parameters(self) -> list[Parameter]:
        return self._block.all_parameters()

    @contextmanager
    def in_role(self, role: Role) -> Iterator[None]:
        previous, self.role = self.role, role
        try:
            yield
        finally:
            self.role = previous

    def _lr_schedule_guard(self, is_with_opt: bool = False) -> AbstractContextManager[None]:
        """Private in Paddle, yet scripts build their own schedules under it."""
        return self.in_role(Role.SCHEDULE)

    def clone(self, for_test: bool = False) -> "Program":
        """A copy that shares parameters and readers. With `for_test` it never trains."""
        operators = self._block.ops
        if not for_test:
            return self.with_operators(operators, self._block.vars)
        forward = [
            dataclasses.replace(operator, op=operator.op.for_test())
            for operator in operators
            if operator.role is Role.FORWARD
        ]
        training_only = _names_in(operators) - _names_in(forward)
        return self.with_operators(forward, self._block.vars.keys() - training_only)

    def _prune(self, targets: Variable | str | Sequence[Variable | str]) -> "Program":
        """The part that computes `targets`. Private in Paddle, yet scripts call it."""
        listed = [targets] if isinstance(targets, Variable | str) else targets
        names = [self._block.var(t if isinstance(t, str) else t.name).name for t in listed]
        return self.with_operators(needed_operators(self._block.ops, names), names)

    def with_operators(self, operators: Sequence[Operator], names: Iterable[str] = ()) -> "Program":
        """A new program of these operators, their variables and the variables in `names`."""
        program = Program()
        program.random_seed = self.random_seed
        kept = _names_in(operators) | set(names)
        for var in self._block.vars.values():
            if var.name in kept:
                program._block.adopt(var)
        program._block.ops = list(operators)
        return program

    def to_string(self, throw_on_error: bool = True, with_details: bool = False) -> str:
        block, lines = self._block, ["program {"]
        for var in block.vars.values():
            if var.is_data or var.persistable:
                kind = "data" if var.is_data else "param" if isinstance(var, Parameter) else "state"
                lines.append(f"  {kind} {var!r}")
        role = None
        for operator in block.ops:
            if operator.role is not role:
                role = operator.role
                lines.append(f"  # {role.name.lower()}")
            results = (block.vars[name] for name in operator.output_arg_names[:1])
            lines.append(
                f"  {operator!r}" + "".join(f" -> {v.numpy_dtype}{list(v.shape)}" for v in results)
            )
        return "\n".join([*lines, "}"])

    def __str__(self) -> str:
        return self.to_string()


def _names_in(operators: Sequence[Operator]) -> set[str]:
    return {name for o in operators for name in (*o.input_arg_names, *o.output_arg_names)}
