"""Extends a program with the operators that compute a loss's gradients. It knows no single op."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

from feedline.program import unique_name
from feedline.program.errors import Origin, op_error
from feedline.program.graph import Block, Gradient, Operator, Parameter, Role, Variable, grad_name
from feedline.program.ops.base import Op, agree
from feedline.program.ops.control.blocks import BlockOp
from feedline.program.ops.fill import FillConstant, FillLike
from feedline.program.ops.math import Sum
from feedline.program.tangents import tangent

Named = Iterable[Variable | str]
Several = Variable | Sequence[Variable]


def append_backward(
    loss: Variable,
    parameter_list: Named | None = None,
    no_grad_set: Named | None = None,
    callbacks: None = None,
    checkpoints: object = None,  # a hint to recompute activations; the results are the same
) -> list[tuple[Parameter, Variable]]:
    """Return (parameter, gradient) for each trainable parameter that the loss depends on."""
    if not isinstance(loss, Variable):
        raise TypeError(f"The loss must be a Variable, not {type(loss).__name__}.")
    if callbacks is not None:
        raise NotImplementedError("append_backward(callbacks=...) is not supported.")
    if set(loss.shape) != {1}:
        raise ValueError(
            f"The loss must be one number, but {loss!r} is not. Use fluid.layers.mean(loss)."
        )
    main = loss.block.program.global_block()
    chosen = main.vars.values() if parameter_list is None else map(main.var, _names(parameter_list))
    parameters = [var for var in chosen if isinstance(var, Parameter) and var.trainable]
    found = gradients(loss, parameters, None, no_grad_set)
    return [(p, grad) for p, grad in zip(parameters, found, strict=True) if grad is not None]


def gradients(
    targets: Several,
    inputs: Several,
    target_gradients: Several | None = None,
    no_grad_set: Named | None = None,
) -> list[Variable | None]:
    """For each input, the gradient of the sum of all targets' elements, or None if it has none.

    A target's elements are first multiplied by those of its entry in `target_gradients`.
    """
    targets, inputs, weights = map(_listed, (targets, inputs, target_gradients or ()))
    if weights and len(weights) != len(targets):
        raise ValueError(f"There are {len(weights)} target_gradients for {len(targets)} targets.")
    block = targets[0].block.program.current_block()
    excluded = set(_names(no_grad_set or ()))

    def is_frozen(var: Variable) -> bool:
        is_fixed = isinstance(var, Parameter) and not var.trainable
        return var.stop_gradient or is_fixed or var.name in excluded

    backward = Backward(block, _visible_operators(block), is_frozen)
    for target, weight in zip_longest(targets, weights):
        backward.start_from(target, weight)
    for operator in backward.build():
        block.insert(len(block.ops), operator)
    return [backward.totals.get(var.name) for var in inputs]


def _listed(variables: Several) -> Sequence[Variable]:
    return [variables] if isinstance(variables, Variable) else variables


def _names(variables: Named) -> list[str]:
    return [var if isinstance(var, str) else var.name for var in variables]


def _visible_operators(block: Block) -> list[Operator]:
    """Those that have run when a block ends: a loss inside a branch depends on what came before."""
    return [*(_visible_operators(block.parent) if block.parent else ()), *block.ops]


def differentiate_body(
    block: Block,
    operators: Sequence[Operator],
    seeds: Sequence[tuple[str, str]],
    frozen: Collection[str],
) -> tuple[list[Operator], Mapping[str, str]]:
    """The backward operators for a loop's or a branch's, given (result, name of its gradient).

    Also the names of the gradients of what the variables held when the block began.
    """
    backward = Backward(block, operators, lambda var: var.name in frozen)
    for result, seed in seeds:
        if backward.wants_gradient(result):
            backward.seed(result, seed)
    return backward.build(), backward.initial


class _Draft(NamedTuple):
    """An operator whose outputs are named only once it is known whether they will be summed."""

    op: Op
    inputs: list[list[str]]
    outputs: list[list[str]]
    origin: Origin

    def finished(self) -> Operator:
        inputs, outputs = (tuple(map(tuple, side)) for side in (self.inputs, self.outputs))
        return Operator(self.op, inputs, outputs, Role.BACKWARD, self.origin)


class Backward:
    """Declares the gradients in `block`, and returns their operators."""

    def __init__(
        self, block: Block, operators: Sequence[Operator], is_frozen: Callable[[Variable], bool]
    ) -> None:
        self.block, self.operators, self.is_frozen = block, operators, is_frozen
        self.forward = [operator for operator in operators if operator.role is Role.FORWARD]
        self.drafts: list[_Draft | Operator] = []
        self.constants: set[str] = set()
        # For each variable, what contributes to its gradient: places in drafts' outputs, and names.
        self.shares: dict[str, list[tuple[list[str], int]]] = defaultdict(list)
        self.given: dict[str, list[str]] = defaultdict(list)
        self.totals: dict[str, Variable] = {}
        self.initial: dict[str, str] = {}

    def start_from(self, target: Variable, weight: Variable | None) -> None:
        if not any(target.name in operator.output_arg_names for operator in self.forward):
            raise ValueError(f"{target.name!r} is not computed by any op of its program.")
        if weight is not None:
            if not agree(weight.shape, target.shape) or weight.dtype != target.dtype:
                raise ValueError(f"{weight!r} cannot be the gradient of {target!r}.")
            self._draft(Sum(), [[weight.name]], [[target.name]], self.forward[-1])
        elif -1 in target.shape:
            self._draft(FillLike(value=1.0), [[target.name]], [[target.name]], self.forward[-1])
        else:
            one = FillConstant.of(target.shape, target.dtype, 1)
            self._draft(one, [[] for _ in one.inputs], [[target.name]], self.forward[-1])

    def build(self) -> list[Operator]:
        for operator in reversed(self.operators):
            if isinstance(operator.op, Gradient):
                self._differentiate_gradient(operator, operator.op.forward)
            elif operator.role in (Role.FORWARD, Role.BACKWARD):
                self._differentiate(operator)
        self.initial = {leaf: self._total(leaf) for leaf in list(self.shares)}
        return [each.finished() if isinstance(each, _Draft) else each for each in self.drafts]

    def _differentiate_gradient(self, gradient: Operator, forward: Operator) -> None:
        """It gives J'dy. With v as the gradient of that, v.J'dy = dy.Jv, and Jv is a tangent."""
        if not self.shares.keys() & gradient.output_arg_names:
            return
        program, start = self.block.program, len(self.block.ops)
        if self.block is not program.current_block():
            raise NotImplementedError("A loop's or a branch's block has no second derivatives.")
        moves = [
            [self._total(name) if name in self.shares else "" for name in names]
            for names in gradient.outputs
        ]
        self.constants.update(*moves)
        try:
            with program.in_role(Role.BACKWARD):
                moved = tangent(self.block, forward, moves).name
        finally:  # they read what the drafts so far write, so they follow those
            added, self.block.ops[start:] = self.block.ops[start:], []
        self.drafts += added
        if self.wants_gradient(dy := gradient.inputs[0][0]):
            self._draft(Sum(), [[moved]], [[dy]], forward)
        self.seed(moved, dy)
        for operator in reversed(added):
            self._differentiate(operator)

    def seed(self, name: str, gradient: str) -> None:
        self.given[name].append(gradient)
        self.shares.setdefault(name, [])

    def _differentiate(self, operator: Operator) -> None:
        op = operator.op
        reached = [name for name in operator.output_arg_names if name in self.shares]
        if isinstance(op, BlockOp):  # an optimizer inside writes parameters, but does not use them
            reached = [name for name in reached if not isinstance(self.block.var(name), Parameter)]
        totals = {name: self._total(name) for name in dict.fromkeys(reached)}
        slots = op.grad_slots() if op.has_grad and totals else ()
        targets = [
            [name if slot in slots and self.wants_gradient(name) else "" for name in names]
            for slot, names in enumerate(operator.inputs)
        ]
        if not any(map(any, targets)):
            return
        results = operator.outputs[: op.differentiable]
        for name in totals.keys() - {name for names in results for name in names}:
            cause = (
                f"the loss depends on its output {name!r}, which has no gradient. To treat that "
                "as a constant, set its stop_gradient."
            )
            raise op_error(op.type, operator.origin, cause)
        upstream = [[totals.get(name, "") for name in names] for names in results]
        inputs = [*upstream, *map(list, (*results, *operator.inputs))]
        frozen = sorted(set(self._frozen_inside(operator)))
        self._draft(Gradient(operator, frozen), inputs, targets, operator)

    def _frozen_inside(self, operator: Operator) -> Iterator[str]:
        """A block's own gradients are made when it is planned, by which time flags may differ."""
        if isinstance(operator.op, BlockOp):
            body = self.block.program.blocks[operator.op.sub_block]
            for inner in body.ops:
                names = inner.input_arg_names + inner.output_arg_names
                yield from (name for name in names if self.is_frozen(body.var(name)))
                yield from self._frozen_inside(inner)

    def wants_gradient(self, name: str) -> bool:
        var = self.block.var(name)
        return var.numpy_dtype.kind == "f" and not (self.is_frozen(var) or name in self.constants)

    def _draft(
        self, op: Op, inputs: list[list[str]], of: list[list[str]], source: Operator
    ) -> None:
        """Add an operator whose outputs are shares of the gradients of the variables in `of`."""
        self.drafts.append(_Draft(op, inputs, of, source.origin))
        for group in of:
            for position, name in enumerate(group):
                if name:
                    self.shares[name].append((group, position))

    def _total(self, name: str) -> str:
        """Name the gradient of a variable that no operator still to come reads."""
        shares, given, var = self.shares.pop(name), self.given.pop(name, []), self.block.var(name)
        if not shares and len(given) == 1:
            return given[0]
        total = grad_name(name)
        while self.block.find(total) is not None:  # from another loss, which keeps it
            total = unique_name.generate(grad_name(name))
        is_sum = len(shares) + len(given) > 1
        parts = [f"{total}@RENAME@{i}" for i in range(len(shares))] if is_sum else [total]
        for (group, position), part in zip(shares, parts, strict=True):
            group[position] = part
        for part in dict.fromkeys([*parts, total]):
            self.block.create_var(part, *var.spec)
        if is_sum:
            origin = (self.drafts or self.operators)[-1].origin
            self.drafts.append(_Draft(Sum(), [given + parts], [[total]], origin))
        self.totals[name] = self.block.vars[total]
        return total
