"""A program as a ProgramDesc message, the content of `__model__`."""

from collections.abc import Sequence
from typing import Any

from feedline.program.dtypes import VarType
from feedline.program.formats import dialect, operators, schema
from feedline.program.graph.block import Block
from feedline.program.graph.dynamic_rnn import rewrite_as_while
from feedline.program.graph.operator import Gradient, Operator, Role
from feedline.program.graph.variable import Variable
from feedline.program.ops.control.blocks import BlockOp
from feedline.program.ops.control.scans import DynamicRecurrent

PADDLE_VERSION = 1_008_005


def encode(
    main: Block, feeds: Sequence[str] = (), fetches: Sequence[str] = (), forward_only: bool = False
) -> bytes:
    """Serialise the program of a global block. A reader's outputs become plain inputs."""
    main = main.program.clone().global_block()
    for block in main.program.blocks:
        block.ops = [o for o in block.ops if o.type != "read"]
        block.ops = [o for o in block.ops if o.role is Role.FORWARD or not forward_only]
    if not any(isinstance(operator.op, Gradient) for operator in main.walk(main.ops)):
        for block in main.program.blocks[::-1]:
            for operator in [o for o in block.ops if isinstance(o.op, DynamicRecurrent)]:
                rewrite_as_while(block, operator)
    program = schema.message("ProgramDesc", version={"version": PADDLE_VERSION})
    _Encoder(program).add_block(main, -1, feeds, fetches)
    return bytes(program.SerializeToString())


class _Encoder:
    """Numbers the blocks afresh, since a pruned program no longer uses them all."""

    def __init__(self, program: Any) -> None:
        self.program = program
        self.places: dict[Operator, tuple[int, int]] = {}  # by block and position

    def add_block(
        self, block: Block, parent: int, feeds: Sequence[str] = (), fetches: Sequence[str] = ()
    ) -> int:
        desc = self.program.blocks.add(idx=len(self.program.blocks), parent_idx=parent)
        desc.vars.extend(map(_variable, block.vars.values()))
        for holder, kind in dialect.HOLDERS.items() if fetches else ():
            if block.has_var(holder):
                raise ValueError(
                    f"Paddle's model files reserve the name {holder!r}. Rename {holder}."
                )
            desc.vars.add(name=holder, type={"type": int(kind)}, persistable=True)
        desc.ops.extend(_port("feed", "feed", name, i) for i, name in enumerate(feeds))
        for operator in block.ops:
            self.places[operator] = desc.idx, len(desc.ops)
            desc.ops.append(self._operator(desc, operator, block))
        desc.ops.extend(_port("fetch", name, "fetch", i) for i, name in enumerate(fetches))
        return int(desc.idx)

    def _operator(self, desc: Any, operator: Operator, block: Block) -> Any:
        op = operator.op
        inputs = dict(zip(operator.input_names, operator.inputs, strict=True))
        outputs = dict(zip(operator.output_names, operator.outputs, strict=True))
        inputs = {slot: names for slot, names in inputs.items() if slot not in op.implied_inputs}
        if isinstance(op, Gradient):
            attrs = [operators.encode_attribute("forward", "ints", self.places[op.forward])]
            attrs.append(operators.encode_attribute("frozen", "strings", op.frozen))
        elif isinstance(op, BlockOp):
            body = block.program.blocks[op.sub_block]
            number = self.add_block(body, desc.idx)
            # Paddle lists only what is read, and skips an IfElse block for an input with no value.
            read = {name for inner in body.ops for name in inner.input_arg_names}
            inputs[op.inputs[-1].name] = tuple(name for name in operator.inputs[-1] if name in read)
            attrs = operators.encode_attributes(type(op)(**op.attrs | {"sub_block": number}))
            outputs[op.scopes_slot] = (scopes := f"{op.type}@{number}.scopes",)
            desc.vars.add(name=scopes, type={"type": int(VarType.STEP_SCOPES)})
        else:
            attrs = operators.encode_attributes(op)
        for slot in () if isinstance(op, Gradient) else dialect.required_outputs(op):
            if not outputs.get(slot):
                result = block.var(operator.output_arg_names[0])
                outputs[slot] = (name := f"{result.name}.{slot}.{len(desc.ops)}",)
                desc.vars.append(_variable(result, name))
        for slot in op.cache_inputs:
            inputs[slot] = (name := f"{op.type}@{desc.idx}.{len(desc.ops)}.{slot}",)
            desc.vars.add(name=name, type={"type": int(VarType.RAW)}, persistable=True)
        return operators.encode(op.type, inputs, outputs, attrs, operator.role.value)


def _variable(var: Variable, name: str | None = None) -> Any:
    kind: dict[str, Any] = {"type": int(var.type)}
    if field := dialect.TENSOR_FIELDS.get(var.type):
        tensor = {"data_type": int(var.dtype), "dims": var.shape}
        kind[field] = {"tensor": tensor, "lod_level": var.lod_level}
    return schema.message(
        "VarDesc",
        name=name or var.name,
        type=kind,
        persistable=var.persistable and not name,
        need_check_feed=var.need_check_feed,
    )


def _port(op_type: str, source: str, target: str, column: int) -> Any:
    attrs = [operators.encode_attribute("col", "i", column)]
    return operators.encode(op_type, {"X": [source]}, {"Out": [target]}, attrs)
