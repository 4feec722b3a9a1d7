"""A program: blocks of variables and operators."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from feedline.program.graph.block import Block
from feedline.program.graph.operator import Operator, Role
from feedline.program.graph.pruning import needed_operators
from feedline.program.graph.variable import Parameter, Variable
from feedline.program.ops.control.blocks import BlockOp
from feedline.program.unsupported import NamesWhatItLacks


class Program(NamesWhatItLacks):
    def __init__(self) -> None:
        self.blocks = [Block(self)]
        self.current_block_idx = 0  # where layers add their operators
        self.random_seed = 0  # the seed of random ops built from now on; 0 is unpredictable
        self.role = Role.FORWARD  # of operators added from now on
        self.version = 0  # grows with every change, which retires compiled plans

    @property
    def num_blocks(self) -> int:
        return len(self.blocks)

    def global_block(self) -> Block:
        return self.blocks[0]

    def current_block(self) -> Block:
        return self.blocks[self.current_block_idx]

    def block(self, index: int) -> Block:
        return self.blocks[index]

    def _create_block(self, parent_idx: int | None = None) -> Block:
        parent = self.current_block_idx if parent_idx is None else parent_idx
        self.current_block_idx = len(self.blocks)
        self.blocks.append(Block(self, self.current_block_idx, parent))
        return self.current_block()

    def _rollback(self) -> None:
        self.current_block_idx = self.current_block().parent_idx

    @contextmanager
    def in_new_block(self) -> Iterator[Block]:
        outer = self.current_block_idx
        try:
            yield self._create_block()
        finally:
            self.current_block_idx = outer

    def list_vars(self) -> Iterator[Variable]:
        return iter([var for block in self.blocks for var in block.vars.values()])

    def all_parameters(self) -> list[Parameter]:
        return self.global_block().all_parameters()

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

    def _optimized_guard(self, param_and_grads: object = None) -> AbstractContextManager[None]:
        """Private in Paddle, yet scripts build their own weight decay under it."""
        return self.in_role(Role.OPTIMIZE)

    def _backward_role_guard(self) -> AbstractContextManager[None]:
        return self.in_role(Role.BACKWARD)

    def clone(self, for_test: bool = False) -> "Program":
        """A copy that shares parameters and readers. With `for_test` it never trains."""
        main = self.global_block()
        twin = self.with_operators(main.ops, main.vars)
        for block in reversed(twin.blocks if for_test else ()):  # each before its parent
            used = _names_in(block.ops)
            forward = [
                dataclasses.replace(operator, op=operator.op.for_test())
                for operator in block.ops
                if operator.role is Role.FORWARD
            ]
            block.ops = [
                block.with_captures(o) if isinstance(o.op, BlockOp) else o for o in forward
            ]
            for name in used - _names_in(block.ops):
                block.vars.pop(name, None)
        return twin

    def _prune(self, targets: Variable | str | Sequence[Variable | str]) -> "Program":
        """The part that computes `targets`. Private in Paddle, yet scripts call it."""
        return self._prune_with_input([], targets)

    def _prune_with_input(
        self, feeded_var_names: Sequence[str], targets: Variable | str | Sequence[Variable | str]
    ) -> "Program":
        main = self.global_block()
        listed = [targets] if isinstance(targets, Variable | str) else targets
        names = [main.var(t if isinstance(t, str) else t.name).name for t in listed]
        return self.with_operators(needed_operators(main.ops, names, feeded_var_names), names)

    def with_operators(self, operators: Sequence[Operator], names: Iterable[str] = ()) -> "Program":
        """A new program of these operators, their variables and the variables in `names`."""
        program = Program()
        program.random_seed = self.random_seed
        program.blocks = [Block(program, block.idx, block.parent_idx) for block in self.blocks]
        kept = _names_in(operators) | set(names)
        for block, twin in zip(self.blocks, program.blocks, strict=True):
            twin.ops = list(block.ops if block.idx else operators)
            for var in block.vars.values():
                if block.idx or var.name in kept:
                    twin.adopt(var)
        return program

    @property
    def desc(self) -> "ProgramDesc":
        return ProgramDesc(self)

    @staticmethod
    def parse_from_string(binary_str: bytes) -> "Program":
        """The program that `desc.serialize_to_string()` described."""
        from feedline.program.formats.decoding import decode

        program = Program()
        decode(binary_str, program.global_block(), "The program given")
        return program

    def to_string(self, throw_on_error: bool = True, with_details: bool = False) -> str:
        block, lines = self.global_block(), ["program {"]
        for var in block.vars.values():
            if var.is_data or var.persistable:
                kind = "data" if var.is_data else "param" if isinstance(var, Parameter) else "state"
                lines.append(f"  {kind} {var!r}")
        return "\n".join([*lines, *self._listing(block, "  ", None), "}"])

    def _listing(self, block: Block, indent: str, role: Role | None) -> Iterator[str]:
        for operator in block.ops:
            if operator.role is not role:
                role = operator.role
                yield f"{indent}# {role.name.lower()}"
            results = map(block.var, operator.output_arg_names[:1])
            shapes = "".join(f" -> {v.numpy_dtype}{list(v.shape)}" for v in results)
            yield f"{indent}{operator!r}{shapes}"
            if isinstance(operator.op, BlockOp):
                yield from self._listing(self.blocks[operator.op.sub_block], indent + "  ", role)

    def __str__(self) -> str:
        return self.to_string()


class ProgramDesc:
    """Fluid's handle on a program's stored form."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def serialize_to_string(self) -> bytes:
        from feedline.program.formats.encoding import encode

        return encode(self._program.global_block())

    def num_blocks(self) -> int:
        return self._program.num_blocks

    def flush(self) -> None:
        """The stored form is made when it is asked for."""


def _names_in(operators: Sequence[Operator]) -> set[str]:
    return {name for o in operators for name in (*o.input_arg_names, *o.output_arg_names)}
