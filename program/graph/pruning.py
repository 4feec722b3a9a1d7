"""Finds the operators that some results depend on."""

from collections.abc import Callable, Collection, Iterable, Sequence

from feedline.program.graph.operator import Gradient, Operator


def needed_operators(
    operators: Sequence[Operator],
    results: Iterable[str],
    given: Collection[str] = (),
    has_effect: Callable[[Operator], bool] = lambda operator: False,
) -> list[Operator]:
    """The operators, in order, that have an effect or lead from `given` to `results`."""
    live = set(results).difference(given)
    kept, differentiated = [], set()
    for operator in reversed(operators):
        outputs = operator.output_arg_names
        if operator in differentiated or has_effect(operator) or not live.isdisjoint(outputs):
            kept.append(operator)
            if isinstance(operator.op, Gradient):
                differentiated.add(operator.op.forward)
            live.difference_update(outputs)
            live.update(name for name in operator.input_arg_names if name not in given)
    return kept[::-1]
