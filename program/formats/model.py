"""A program to and from a ProgramDesc message, the content of `__model__`."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from feedline.program import unique_name
from feedline.program.dtypes import VarType
from feedline.program.errors import Origin
from feedline.program.formats import dialect, operators, schema
from feedline.program.formats.errors import CheckpointError
from feedline.program.graph import Block, Operator, Program, Role, Variable
from feedline.program.graph.operator import as_arguments, by_slot

PADDLE_VERSION = 1_008_005
_HOLDERS = {"feed": VarType.FEED_MINIBATCH, "fetch": VarType.FETCH_LIST}


class Model(NamedTuple):
    """A program, with the names of its inputs and outputs."""

    program: Program
    feeds: Sequence[str] = ()
    fetches: Sequence[str] = ()


def encode_model(model: Model) -> bytes:
    """Serialise a program's variables and forward ops. A reader's outputs become plain inputs."""
    block = model.program.global_block()
    desc = schema.message("BlockDesc", idx=0, parent_idx=-1)
    desc.vars.extend(_encode_variable(var) for var in block.vars.values())
    for holder, kind in _HOLDERS.items() if model.fetches else ():
        if block.has_var(holder):
            raise ValueError(f"Paddle's model files reserve the name {holder!r}. Rename {holder}.")
        desc.vars.add(name=holder, type={"type": int(kind)}, persistable=True)
    desc.ops.extend(_port("feed", "feed", name, i) for i, name in enumerate(model.feeds))
    for operator in block.ops:
        if operator.role is Role.FORWARD and operator.type != "read":
            _add_operator(desc, operator, block)
    desc.ops.extend(_port("fetch", name, "fetch", i) for i, name in enumerate(model.fetches))
    program = schema.message("ProgramDesc", blocks=[desc], version={"version": PADDLE_VERSION})
    return bytes(program.SerializeToString())


def decode_model(content: bytes, origin: str) -> Model:
    """Rebuild an inference model, checking every op as if a layer had just made it."""
    try:
        desc = parse_program(content)
        if missing := dict.fromkeys(part for _, _, part in unsupported_parts(desc)):
            raise NotImplementedError(
                f"{origin} uses what feedline does not support: {'; '.join(missing)}.\n"
                "  Fix: export the model without these. `feedline check` shows where they are."
            )
        return _Decoder(desc.blocks[0], origin).model()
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
        if op.type not in _HOLDERS:
            yield from ((number, op, part) for part in operators.unsupported_parts(op))


def _encode_variable(var: Variable, name: str | None = None) -> Any:
    tensor = {
        "tensor": {"data_type": int(var.dtype), "dims": var.shape},
        "lod_level": var.lod_level,
    }
    return schema.message(
        "VarDesc",
        name=name or var.name,
        type={"type": int(VarType.LOD_TENSOR), "lod_tensor": tensor},
        persistable=var.persistable and not name,
        need_check_feed=var.need_check_feed,
    )


def _port(op_type: str, source: str, target: str, column: int) -> Any:
    attrs = [operators.encode_attribute("col", "i", column)]
    return operators.encode(op_type, {"X": [source]}, {"Out": [target]}, attrs)


def _add_operator(desc: Any, operator: Operator, block: Block) -> None:
    inputs: dict[str, Sequence[str]] = {slot: operator.input(slot) for slot in operator.input_names}
    outputs: dict[str, Sequence[str]] = {s: operator.output(s) for s in operator.output_names}
    result = block.vars[operator.output_arg_names[0]]
    for slot in dialect.required_outputs(operator.op):
        if not outputs.get(slot):
            outputs[slot] = [name := f"{result.name}.{slot}.{len(desc.ops)}"]
            desc.vars.append(_encode_variable(result, name))
    attrs = operators.encode_attributes(operator.op)
    desc.ops.append(operators.encode(operator.type, inputs, outputs, attrs))


class _Decoder:
    def __init__(self, desc: Any, origin: str) -> None:
        self.desc, self.origin = desc, origin
        self.declared = {var.name: var for var in desc.vars}
        self.computed = {name for op in desc.ops for slot in op.outputs for name in slot.arguments}
        self.block = Program().global_block()

    def model(self) -> Model:
        for var in self.desc.vars:
            if var.persistable and var.type.type == VarType.LOD_TENSOR:
                self._declare(var.name)
        feeds = self._ports("feed", "outputs")
        for name in feeds:
            self._declare(name)
        for number, op in enumerate(self.desc.ops, 1):
            if op.type not in _HOLDERS:
                try:
                    self._append(op, Origin(self.origin, number))
                except (ArithmeticError, LookupError, TypeError, ValueError) as error:
                    raise ValueError(f"op {number}, {op.type}: {error}") from error
        fetches = [self._variable(name).name for name in self._ports("fetch", "inputs")]
        return Model(self.block.program, feeds, fetches)

    def _ports(self, op_type: str, side: str) -> list[str]:
        ops = [op for op in self.desc.ops if op.type == op_type]
        names = {
            operators.attributes(op).get("col"): name
            for op in ops
            for slot in getattr(op, side)
            for name in slot.arguments
        }
        if names.keys() != set(range(len(ops))):
            raise ValueError(f"its {op_type} ops are not numbered from 0")
        return [names[column] for column in range(len(ops))]

    def _variable(self, name: str) -> Variable:
        if self.block.has_var(name):
            return self.block.vars[name]
        if name in self.computed:
            raise ValueError(f"{name!r} is read, but no op before has it as a supported output")
        return self._declare(name)

    def _declare(self, name: str) -> Variable:
        """Add a variable that no op computes, with the type that the file gives it."""
        var = self.declared.get(name)
        if not name or var is None or not var.type.HasField("lod_tensor"):
            raise ValueError(f"{name!r} is not declared as a tensor")
        tensor = var.type.lod_tensor
        return self.block.create_var(
            name,
            tensor.tensor.dims,
            tensor.tensor.data_type,
            tensor.lod_level,
            persistable=var.persistable,
            stop_gradient=not var.persistable,
            is_data=not var.persistable,
            need_check_feed=var.need_check_feed,
        )

    def _append(self, desc: Any, origin: Origin) -> None:
        op, inputs, stored_outputs = operators.decode(desc)
        given = [[self._variable(name).spec for name in names] for names in inputs]
        results = by_slot(op.outputs, op.infer(*as_arguments(op.inputs, given)))
        outputs = []
        for specs, stored in zip(results, stored_outputs, strict=True):
            names = stored if specs else ()
            names = names or tuple(unique_name.generate(f"{op.type}.unused") for _ in specs)
            for name, spec in zip(names, specs, strict=True):
                if not self.block.has_var(name):
                    self.block.create_var(name, *spec)
            outputs.append(names)
        operator = Operator(op, inputs, tuple(outputs), Role.FORWARD, origin)
        self.block.insert(len(self.block.ops), operator)
