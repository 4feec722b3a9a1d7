"""Extends a program with the operators that compute a loss's gradients. It knows no single op."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from feedline.program import unique_name
from feedline.program.graph import Block, Operator, Parameter, Role, Variable, grad_name
from feedline.program.ops.base import Op
from feedline.program.ops.fill import FillConstant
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
    if any(size not in (1, -1) for size in loss.shape[1:]) or loss.shape[0] not in (1, -1):
        raise ValueError(
            f"The loss must be one number, but {loss!r} is not. Use fluid.layers.mean(loss)."
        )
    block = loss.block
    chosen = (
        block.vars.values() if parameter_list is None else map(block.var, _names(parameter_list))
    )
    parameters = [var for var in chosen if isinstance(var, Parameter) and var.trainable]
    gradients = _Backward(block, set(_names(no_grad_set or ()))).build(loss)
    return [(p, block.vars[gradients[p.name]]) for p in parameters if p.name in gradients]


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

    def build(self, loss: Variable) -> dict[str, str]:
        """Append the operators, and return the names of the gradients of the graph's leaves."""
        forward = [operator for operator in self.block.ops if operator.role is Role.FORWARD]
        if not any(loss.name in operator.output_arg_names for operator in forward):
            raise ValueError(f"The loss {loss.name!r} is not computed by any op of its program.")
        one = FillConstant.of([1] * len(loss.shape), loss.dtype, 1)
        self._draft(one, [[] for _ in one.inputs], [[loss.name]], forward[-1])
        for operator in reversed(forward):
            self._differentiate(operator)
        leaves = {name: self._total(name) for name in list(self.shares)}
        for op, inputs, outputs, source in self.drafts:
            names = tuple(map(tuple, inputs)), tuple(map(tuple, outputs))
            self.block.insert(
                len(self.block.ops), Operator(op, *names, Role.BACKWARD, source.origin)
            )
        return leaves

    def _differentiate(self, operator: Operator) -> None:
        if not operator.outputs or self.shares.keys().isdisjoint(operator.outputs[0]):
            return
        results = operator.outputs[0]
        upstream = [self._total(name) if name in self.shares else "" for name in results]
        slots = operator.op.grad_slots() if operator.op.has_grad else ()
        targets = [
            [name if slot in slots and self._wants_gradient(name) else "" for name in names]
            for slot, names in enumerate(operator.inputs)
        ]
        if any(map(any, targets)):
            inputs = [upstream, list(results), *map(list, operator.inputs)]
            self._draft(Gradient(operator), inputs, targets, operator)

    def _wants_gradient(self, name: str) -> bool:
        var = self.block.vars[name]
        return var.numpy_dtype.kind == "f" and not var.stop_gradient and name not in self.excluded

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
        return total
