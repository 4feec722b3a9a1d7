"""A block: variables, and the operators that run on them in order."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from feedline.program import unique_name
from feedline.program.dtypes import DTypeLike, VarType
from feedline.program.errors import Origin, op_error, user_origin
from feedline.program.formats import operators
from feedline.program.graph.operator import Operator, as_arguments, by_slot
from feedline.program.graph.variable import Parameter, Variable, refuse_unknown
from feedline.program.ops.base import Op
from feedline.program.ops.control.blocks import BlockOp
from feedline.program.unsupported import NamesWhatItLacks

V = TypeVar("V", bound=Variable)
_FLAGS = "persistable", "stop_gradient", "is_data", "need_check_feed", "belong_to_optimizer"


class Block(NamesWhatItLacks):
    """The first is the program's own. Each other is the body of an operator in its parent."""

    def __init__(self, program: Any, idx: int = 0, parent_idx: int = -1) -> None:
        self.program, self.idx, self.parent_idx = program, idx, parent_idx
        self.vars: dict[str, Variable] = {}
        self.ops: list[Operator] = []

    @property
    def parent(self) -> "Block | None":
        return None if self.parent_idx < 0 else self.program.blocks[self.parent_idx]

    def var(self, name: str) -> Variable:
        """The variable that a name stands for here."""
        if (found := self.find(name)) is None:
            import difflib

            close = difflib.get_close_matches(str(name), self.vars, n=3)
            hint = f" Did you mean {' or '.join(map(repr, close))}?" if close else ""
            if any(name in block.vars for block in self.program.blocks):
                hint = f" It exists only inside a loop or a branch. {_BRING_OUT}"
            raise ValueError(f"This program has no variable named {name!r}.{hint}")
        return found

    def find(self, name: str) -> Variable | None:
        if name in self.vars or self.parent is None:
            return self.vars.get(name)
        return self.parent.find(name)

    _var_recursive, _find_var_recursive = var, find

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

    def _clone_variable(self, var: V, force_persistable: bool = True) -> V:
        twin = self.adopt(var)
        twin.persistable |= force_persistable
        return twin

    def create_var(
        self,
        name: str | None = None,
        shape: Sequence[int | None] | None = (),
        dtype: DTypeLike = "float32",
        lod_level: int | None = 0,
        type: VarType = VarType.LOD_TENSOR,
        **flags: Any,
    ) -> Variable:
        """Declare a variable. Without a shape, one that has this name already is returned."""
        name = name or unique_name.generate("_generated_var")
        initializer = flags.pop("initializer", None)
        known = {flag: bool(flags.pop(flag)) for flag in _FLAGS if flag in flags}
        refuse_unknown("create_var", flags, "capacity")
        if (earlier := self.vars.get(name)) is not None:
            known = {flag: getattr(earlier, flag) for flag in _FLAGS} | known
        if earlier is None or (shape is not None and len(shape)):
            dtype, shape = "float32" if dtype is None else dtype, () if shape is None else shape
            self.add(Variable(self, name, shape, dtype, lod_level or 0, type, **known))
        if initializer is not None:
            initializer(self.vars[name], self)
        return self.vars[name]

    def create_parameter(
        self, shape: Sequence[int], dtype: DTypeLike, name: str | None = None, **options: Any
    ) -> Parameter:
        """Declare a parameter. An `initializer` adds its op to this block."""
        initializer, home = options.pop("initializer", None), self.program.global_block()
        name = name or unique_name.generate("_generated_var")
        parameter: Parameter = home.add(Parameter(home, name, shape, dtype, **options))
        if initializer is not None and not any(name in o.output_arg_names for o in home.ops):
            initializer(parameter, self)
        return parameter

    def apply(
        self,
        op: Op,
        inputs: tuple[Any, ...],
        new_name: Callable[[], str],
        out: Any = None,
        first: bool = False,
        origin: Origin | None = None,
    ) -> Any:
        """Check `op` against its inputs, add it, and return its outputs.

        Those given in `out` take the shapes that the op infers, and the rest are made.
        """
        groups, origin = by_slot(op.inputs, inputs), origin or user_origin()
        for slot, group in zip(op.inputs, groups, strict=True):
            if not (group or slot.optional) or not all(isinstance(v, Variable) for v in group):
                found = ", ".join(type(value).__name__ for value in group) or "nothing"
                raise TypeError(f"{op.type}: input {slot.name} must be a Variable, not {found}.")
        seen = tuple(tuple(var.spec for var in group) for group in groups)
        try:
            specs = op.infer(*as_arguments(op.inputs, list(map(list, seen))))
        except ValueError as error:
            raise op_error(op.type, origin, error) from None
        made = by_slot(op.outputs, out)
        for variables, group in zip(made, by_slot(op.outputs, specs), strict=True):
            for var, spec in zip(variables, group, strict=False):
                if not (var.shape and (var.persistable or var.is_data)):  # these stay as declared
                    var.spec = spec
            variables += [self.create_var(new_name(), *spec) for spec in group[len(variables) :]]
        names = tuple(map(self._names, groups)), tuple(map(self._names, made))
        self.insert(
            0 if first else len(self.ops), Operator(op, *names, self.program.role, origin, seen)
        )
        outputs = tuple(as_arguments(op.outputs, made))
        return outputs[0] if len(outputs) == 1 else outputs

    def append(
        self,
        op: Op,
        inputs: tuple[Any, ...],
        outputs: Any,
        first: bool = False,
        origin: Origin | None = None,
    ) -> Operator:
        """Add an op whose outputs are declared. A slot takes a Variable, a list of them or None."""
        groups = by_slot(op.inputs, inputs)
        operator = Operator(
            op,
            tuple(map(self._names, groups)),
            tuple(map(self._names, by_slot(op.outputs, outputs))),
            self.program.role,
            origin or user_origin(),
            tuple(tuple(var.spec for var in group) for group in groups),
        )
        if isinstance(op, BlockOp):
            operator = self.with_captures(operator)
        self.insert(0 if first else len(self.ops), operator)
        return operator

    def append_op(
        self,
        type: str,
        inputs: Mapping[str, Any] | None = None,
        outputs: Mapping[str, Any] | None = None,
        attrs: Mapping[str, Any] | None = None,
        *,
        stop_gradient: bool = False,  # for dygraph only
        first: bool = False,
        origin: Origin | None = None,
    ) -> Operator:
        """Add an op by Paddle's names. A slot takes Variables or their names."""
        given, wanted = (
            {slot: found for slot, value in (side or {}).items() if (found := self._listed(value))}
            for side in (inputs, outputs)
        )
        op = operators.build(type, given, attrs or {})
        given |= {slot: wanted.get(output, []) for slot, output in op.implied_inputs.items()}
        arguments = tuple(as_arguments(op.inputs, operators.in_order(op.inputs, given)))
        out = tuple(as_arguments(op.outputs, operators.in_order(op.outputs, wanted)))
        if op.outputs_are_declared:
            return self.append(op, arguments, out, first, origin)
        self.apply(op, arguments, partial(self._unused_name, type), out, first, origin)
        return self.ops[0 if first else -1]

    def _prepend_op(self, *args: Any, **options: Any) -> Operator:
        return self.append_op(*args, **options, first=True)

    def _unused_name(self, op_type: str) -> str:
        while self.find(name := unique_name.generate(f"{op_type}.unused")) is not None:
            pass
        return name

    def _listed(self, value: Any) -> list[Any]:
        values = value if isinstance(value, list | tuple) else [] if value is None else [value]
        return [self.var(each) if isinstance(each, str) else each for each in values]

    def insert(self, position: int, operator: Operator) -> None:
        self.ops.insert(position, operator)
        self.program.version += 1

    def _names(self, group: list[Variable]) -> tuple[str, ...]:
        for var in group:
            if self.find(var.name) is not None:
                continue
            if var.persistable or var.is_data:
                self.program.global_block().adopt(var)
            elif var.block.program is self.program:
                raise ValueError(
                    f"Variable {var.name!r} exists only inside the loop or branch that made it. "
                    f"{_BRING_OUT}\n  It was made at {var.origin}"
                )
            else:
                raise ValueError(
                    f"Variable {var.name!r} belongs to another program. Build the layers that "
                    "use it under the same program_guard."
                )
        return tuple(var.name for var in group)

    def with_captures(self, operator: Operator) -> Operator:
        """An operator with a block, whose last slots list what that block uses of this one."""
        body = self.program.blocks[operator.attr("sub_block")]
        written = [n for o in body.ops for n in o.output_arg_names if n not in body.vars]
        read = [n for o in body.ops for n in o.input_arg_names if n not in body.vars]
        captured = tuple(dict.fromkeys(written + read))
        return replace(
            operator,
            inputs=(*operator.inputs[:-1], captured),
            outputs=(*operator.outputs[:-1], tuple(dict.fromkeys(written))),
            specs=(*operator.specs[:-1], tuple(self.var(name).spec for name in captured)),
        )

    def walk(self, operators: Sequence[Operator]) -> Iterator[Operator]:
        """These operators, each followed by all that are in its block."""
        for operator in operators:
            yield operator
            if isinstance(operator.op, BlockOp):
                yield from self.walk(self.program.blocks[operator.op.sub_block].ops)


_BRING_OUT = "Make a variable outside, and write to it with layers.assign(inner, outer)."
