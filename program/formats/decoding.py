"""A ProgramDesc message as a program. Every op is checked as if a layer had just made it."""

from collections.abc import Iterator
from typing import Any

from feedline.program.dtypes import VarType
from feedline.program.errors import Origin
from feedline.program.formats import dialect, operators, schema
from feedline.program.formats.errors import CheckpointError
from feedline.program.graph.block import Block
from feedline.program.graph.operator import Gradient, Operator, Role
from feedline.program.graph.variable import Variable

MAX_BLOCK_DEPTH = 100


def decode(content: bytes, main: Block, origin: str) -> tuple[list[str], list[str]]:
    """Fill the global block of a new program, and return the names of its inputs and outputs."""
    try:
        desc = parse_program(content)
        if missing := dict.fromkeys(part for _, _, part in unsupported_parts(desc)):
            raise NotImplementedError(
                f"{origin} uses what feedline does not support: {'; '.join(missing)}.\n"
                "  Fix: export the model without these. `feedline check` shows where they are."
            )
        return _Decoder(desc, main, origin).ports()
    except ValueError as error:
        raise CheckpointError(
            f"{origin} is not a valid inference model: {error}.\n"
            "  Fix: use an intact copy of the file that save_inference_model wrote."
        ) from error


def parse_program(content: bytes) -> Any:
    """Decode a ProgramDesc, or raise ValueError."""
    desc = schema.parse("ProgramDesc", content)
    if not desc.blocks:
        raise ValueError("it holds no program")
    return desc


def unsupported_parts(desc: Any) -> Iterator[tuple[int, Any, str]]:
    """Yield the number and OpDesc of each op that cannot run here, with what is lacking."""
    for number, op in enumerate((op for block in desc.blocks for op in block.ops), 1):
        attrs = operators.attributes(op)
        if op.type not in dialect.HOLDERS and "forward" not in attrs:
            parts = operators.unsupported_parts(op.type, operators.slots(op.inputs), attrs)
            yield from ((number, op, part) for part in parts)


class _Decoder:
    def __init__(self, desc: Any, main: Block, origin: str) -> None:
        self.desc, self.main, self.origin = desc, main, origin
        self.declared = [{var.name: var for var in block.vars} for block in desc.blocks]
        self.computed = {
            name
            for block in desc.blocks
            for op in block.ops
            for slot in op.outputs
            for name in slot.arguments
        }
        self.has_ports = any(op.type in dialect.HOLDERS for op in desc.blocks[0].ops)
        self.written: set[str] = set()  # by the ops so far
        self.numbers = {0: 0}  # of blocks: the file's, by ours
        self.made: dict[tuple[int, ...], Operator] = {}  # by the file's block and position

    def ports(self) -> tuple[list[str], list[str]]:
        for var in self.desc.blocks[0].vars:
            if var.persistable and var.type.type == VarType.LOD_TENSOR:
                self._declare(self.main, var.name)
        feeds = self._ports("feed", "outputs")
        for name in feeds:
            self._declare(self.main, name).is_data = True
        self._fill(self.main, depth=0)
        return feeds, [self._input(self.main, n).name for n in self._ports("fetch", "inputs")]

    def _ports(self, op_type: str, side: str) -> list[str]:
        ops = [op for op in self.desc.blocks[0].ops if op.type == op_type]
        names = {
            operators.attributes(op).get("col"): name
            for op in ops
            for slot in getattr(op, side)
            for name in slot.arguments
        }
        if names.keys() != set(range(len(ops))):
            raise ValueError(f"its {op_type} ops are not numbered from 0")
        return [names[column] for column in range(len(ops))]

    def _fill(self, block: Block, depth: int) -> None:
        number = self.numbers[block.idx]
        for position, op in enumerate(self.desc.blocks[number].ops):
            if op.type in dialect.HOLDERS:
                continue
            try:
                operator = self._append(block, op, Origin(self.origin, position + 1), depth)
            except (ArithmeticError, LookupError, TypeError, ValueError) as error:
                raise ValueError(f"op {position + 1}, {op.type}: {error}") from error
            self.made[number, position] = operator
            self.written.update(name for slot in op.outputs for name in slot.arguments)

    def _append(self, block: Block, desc: Any, origin: Origin, depth: int) -> Operator:
        attrs = operators.attributes(desc)
        inputs, outputs = operators.slots(desc.inputs), operators.slots(desc.outputs)
        role = _role(attrs.get("op_role", 0))
        if "forward" in attrs:
            op = Gradient(self.made[attrs["forward"]], tuple(attrs["frozen"]))
            return self._gradient(block, op, inputs, outputs, origin)
        kind = operators.op_class(desc.type)
        if "sub_block" in attrs:
            attrs["sub_block"] = self._body(block, attrs["sub_block"], depth + 1).idx
            inputs.pop(kind.inputs[-1].name, None)  # what it captures follows from the block
        inputs = {slot: names for slot, names in inputs.items() if slot not in kind.cache_inputs}
        given = {slot: [self._input(block, n) for n in names] for slot, names in inputs.items()}
        wanted = {
            slot.name: [self._output(block, name) for name in outputs.get(slot.name, ())]
            for slot in kind.outputs
        }
        with block.program.in_role(role):
            return block.append_op(desc.type, given, wanted, attrs, origin=origin)

    def _body(self, parent: Block, number: int, depth: int) -> Block:
        if not 0 < number < len(self.declared) or number in self.numbers.values():
            raise ValueError(f"it cannot run block {number}")
        if depth > MAX_BLOCK_DEPTH:
            raise ValueError(f"its blocks are nested more than {MAX_BLOCK_DEPTH} deep")
        program = parent.program
        program.blocks.append(body := Block(program, len(program.blocks), parent.idx))
        self.numbers[body.idx] = number
        for name, var in self.declared[number].items():
            if var.type.type in dialect.TENSOR_FIELDS:  # the op itself may be what fills it
                self._declare(body, name)
        self._fill(body, depth)
        return body

    def _gradient(
        self, block: Block, op: Gradient, inputs: Any, outputs: Any, origin: Origin
    ) -> Operator:
        forward = op.forward
        results = forward.outputs[: forward.op.differentiable]
        upstream = [inputs.get(slot.name, ()) for slot in op.inputs[: len(results)]]
        shares = [outputs.get(slot.name, ()) for slot in op.outputs]
        if list(map(len, upstream + shares)) != list(map(len, results + forward.inputs)):
            raise ValueError(f"it does not fit the {forward.type} whose gradient it is")
        for name in filter(None, (name for names in upstream + shares for name in names)):
            self._output(block, name)
        names = (*upstream, *results, *forward.inputs), tuple(shares)
        block.insert(len(block.ops), Operator(op, *names, Role.BACKWARD, origin))
        return block.ops[-1]

    def _input(self, block: Block, name: str) -> Variable:
        is_new = block.find(name) is None
        var = self._output(block, name)
        if is_new and var.type == VarType.LOD_TENSOR:
            # A file without feed ops does not name its inputs, which it may also write to.
            is_input = name not in self.computed or not (self.has_ports or name in self.written)
            if not is_input and block is self.main:
                raise ValueError(f"{name!r} is read, but no op before has it as a supported output")
            var.is_data = var.stop_gradient = name not in self.computed
        return var

    def _output(self, block: Block, name: str) -> Variable:
        if (found := block.find(name)) is not None:
            return found
        while block.parent and name not in self.declared[self.numbers[block.idx]]:
            block = block.parent
        return self._declare(block, name)

    def _declare(self, block: Block, name: str) -> Variable:
        """Add a variable with the type that the file gives it."""
        var = self.declared[self.numbers[block.idx]].get(name)
        if var is not None and var.type.type == VarType.LOD_RANK_TABLE:
            return block.create_var(name, (-1,), "int64", 1, VarType.LOD_RANK_TABLE)
        if not name or var is None or var.type.type not in dialect.TENSOR_FIELDS:
            raise ValueError(f"{name!r} is not declared as a tensor")
        tensor = getattr(var.type, dialect.TENSOR_FIELDS[var.type.type])
        return block.create_var(
            name,
            tensor.tensor.dims,
            tensor.tensor.data_type,
            tensor.lod_level,
            VarType(var.type.type),
            persistable=var.persistable,
            need_check_feed=var.need_check_feed,
        )


def _role(bits: Any) -> Role:
    """Paddle adds a bit for the loss, and another when a schedule is part of an optimizer."""
    roles = Role.SCHEDULE, Role.OPTIMIZE, Role.BACKWARD
    return next((role for role in roles if bits & role.value), Role.FORWARD)
