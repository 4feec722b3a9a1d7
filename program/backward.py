"""Extends a program with the operators that compute a loss's gradients. It knows no single op."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from feedline.program import unique_name
from feedline.program.graph import Block, Operator, Parameter, Role, Variable, grad_name
from feedline.program.ops.base import Op
from feedline.program.ops.fill import FillConstant, FillLike
from feedline.program.ops.gradient import Gradient
from feedline.program.ops.math import Sum

Named = Iterable[Variable | str]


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
    block = loss.block
    chosen = (
        block.vars.values() if parameter_list is None else map(block.var, _names(parameter_list))
    )
    parameters = [var for var in chosen if isinstance(var, Parameter) and var.trainable]
    found = _Backward(block, set(_names(no_grad_set or ()))).build([loss])
    return [(p, found[p.name]) for p in parameters if p.name in found]


def gradients(
    targets: Variable | Sequence[Variable],
    inputs: Variable | Sequence[Variable],
    target_gradients: None = None,
    no_grad_set: Named | None = None,
) -> list[Variable | None]:
    """For each input, the gradient of the sum of all targets' elements, or None if it has none."""
    if target_gradients is not None:
        raise NotImplementedError(
            "gradients(target_gradients=...) is not supported. Multiply the targets by them."
        )
    targets, inputs = ([v] if isinstance(v, Variable) else v for v in (targets, inputs))
    found = _Backward(targets[0].block, set(_names(no_grad_set or ()))).build(targets)
    return [found.get(var.name) for var in inputs]


def _names(variables: Named) -> list[str]:
    return [var if isinstance(var, str) else var.name for var in variables]


class _Draft(NamedTuple):
    """An operator whose outputs are named only once it is known whether they will be summed."""

    op: Op
    inputs: list[list[str]]
    outputs: list[list[str]]
    source: Operator


class _Backward:
    def __init__(self, block: Block, excluded: set[str]) -> None:
        self.block, self.excluded = block, excluded
        self.drafts: list[_Draft] = []
        # For each variable, the places in drafts' outputs that contribute to its gradient.
        self.shares: dict[str, list[tuple[list[str], int]]] = defaultdict(list)
        self.totals: dict[str, Variable] = {}

    def build(self, targets: Sequence[Variable]) -> dict[str, Variable]:
        """Append the operators, and return the gradients by the names of their variables."""
        forward = [operator for operator in self.block.ops if operator.role is Role.FORWARD]
        for target in targets:
            self._start_from(target, forward)
        for operator in reversed(forward):
            self._differentiate(operator)
        for operator in self.block.ops:
            if operator.role is Role.BACKWARD and self.shares.keys() & operator.output_arg_names:
                raise NotImplementedError(
                    "The loss depends on a gradient, and second derivatives are not supported. "
                    "To treat it as a constant, set its stop_gradient."
                )
        for leaf in list(self.shares):
            self._total(leaf)
        for op, inputs, outputs, source in self.drafts:
            names = tuple(map(tuple, inputs)), tuple(map(tuple, outputs))
            self.block.insert(
                len(self.block.ops), Operator(op, *names, Role.BACKWARD, source.origin)
            )
        return self.totals

    def _start_from(self, target: Variable, forward: list[Operator]) -> None:
        if not any(target.name in operator.output_arg_names for operator in forward):
            raise ValueError(f"{target.name!r} is not computed by any op of its program.")
        if -1 in target.shape:
            self._draft(FillLike(value=1.0), [[target.name]], [[target.name]], forward[-1])
        else:
            one = FillConstant.of(target.shape, target.dtype, 1)
            self._draft(one, [[] for _ in one.inputs], [[target.name]], forward[-1])

    def _differentiate(self, operator: Operator) -> None:
        results = operator.outputs[: operator.op.differentiable]
        if self.shares.keys().isdisjoint(name for names in results for name in names):
            return
        upstream = [[self._total(n) if n in self.shares else "" for n in ns] for ns in results]
        slots = operator.op.grad_slots() if operator.op.has_grad else ()
        targets = [
            [name if slot in slots and self._wants_gradient(name) else "" for name in names]
            for slot, names in enumerate(operator.inputs)
        ]
        if any(map(any, targets)):
            inputs = [*upstream, *map(list, (*results, *operator.inputs))]
            self._draft(Gradient(operator), inputs, targets, operator)

    def _wants_gradient(self, name: str) -> bool:
        var = self.block.vars[name]
        frozen = var.stop_gradient or (isinstance(var, Parameter) and not var.trainable)
        return var.numpy_dtype.kind == "f" and not frozen and name not in self.excluded

    def _draft(
        self, op: Op, inputs: list[list[str]], of: list[list[str]], source: Operator
    ) -> None:
        """Add an operator whose outputs are shares of the gradients of the variables in `of`."""
        self.drafts.append(_Draft(op, inputs, of, source))
        for group in of:
            for position, name in enumerate(group):
                if name:
                    self.shares[name].append((group, position))

    def _total(self, name: str) -> str:
        """Name the gradient of a variable that no operator still to come reads."""
        shares, var = self.shares.pop(name), self.block.vars[name]
        total = grad_name(name)
        if self.block.has_var(total):  # from another loss, which keeps it
            total = unique_name.generate(total)
        parts = [total] if len(shares) == 1 else [f"{total}@RENAME@{i}" for i in range(len(shares))]
        for (group, position), part in zip(shares, parts, strict=True):
            group[position] = part
        for part in dict.fromkeys([*parts, total]):
            self.block.create_var(part, *var.spec)
        if len(parts) > 1:
            self.drafts.append(_Draft(Sum(), [parts], [[total]], self.drafts[-1].source))
        self.totals[name] = self.block.vars[total]
        return total
