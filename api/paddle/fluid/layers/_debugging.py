"""Layers that hand values to the script while a program runs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from feedline.executor import signals
from feedline.executor.plan.routine import as_offsets, as_value
from feedline.executor.tensor import LoDTensor
from feedline.program.exports import export
from feedline.program.graph import Variable, default_main_program
from feedline.program.layers.layer import Layer, listed
from feedline.program.ops.control import host
from feedline.program.ops.values import Value, WithLoD

Variables = Variable | Sequence[Variable] | None


@export("layers.control_flow")
def Print(
    input: Variable,
    first_n: int = -1,
    message: str | None = None,
    summarize: int = 20,
    print_tensor_name: bool = True,
    print_tensor_type: bool = True,
    print_tensor_shape: bool = True,
    print_tensor_lod: bool = True,
    print_phase: str = "both",
) -> Variable:
    """Prints `input` on each run, and passes it on. `print_phase` may ask for its gradient too."""
    if print_phase.lower() not in ("forward", "backward", "both"):
        raise ValueError(f"print_phase is 'forward', 'backward' or 'both', not {print_phase!r}.")
    op = host.Print(
        first_n=first_n,
        message=message or "",
        summarize=summarize,
        print_tensor_name=print_tensor_name,
        print_tensor_type=print_tensor_type,
        print_tensor_shape=print_tensor_shape,
        print_tensor_lod=print_tensor_lod,
        print_phase=print_phase.upper(),
        tensor_name=getattr(input, "name", ""),
    )
    return Layer(f"print_{op.tensor_name}").result(op, input)


@export("layers.nn")
def py_func(
    func: Callable[..., Any],
    x: Variables,
    out: Variables,
    backward_func: Callable[..., Any] | None = None,
    skip_vars_in_backward_input: Variables = None,
) -> Variables:
    """Fill `out`, declared beforehand, with `func(*x)`. The function gets LoDTensors.

    `backward_func` gets the inputs and outputs that are not skipped, and the outputs' gradients.
    """
    xs, outs, skips = (
        [] if v is None else listed(v) for v in (x, out, skip_vars_in_backward_input)
    )
    for var in [*xs, *outs, *skips]:
        if not isinstance(var, Variable):
            raise TypeError(f"py_func takes Variables, not {var!r}.")
    if bare := [var.name for var in outs if not var.shape]:
        raise ValueError(f"py_func cannot infer the shape of {bare[0]!r}. Give create_var one.")
    names, skipped = [var.name for var in xs + outs], {var.name for var in skips}
    if strangers := skipped.difference(names):
        raise ValueError(f"{min(strangers)!r} is neither an input nor an output of this py_func.")
    op = host.PyFunc(
        forward_callable_id=_registered(func, len(outs)),
        backward_callable_id=-1 if backward_func is None else _registered(backward_func, len(xs)),
        skipped=[name in skipped for name in names],
    )
    default_main_program().current_block().append(op, (xs,), (outs,))
    return out


def _registered(function: Callable[..., Any], results: int) -> int:
    if not callable(function):
        raise TypeError(f"py_func takes a function, not {function!r}.")
    host.CALLABLES.append(partial(_call, function, results))
    return len(host.CALLABLES) - 1


def _call(function: Callable[..., Any], count: int, values: list[WithLoD]) -> list[Value]:
    with signals.in_user_code():
        returned = function(*(LoDTensor(value.array, as_offsets(value)) for value in values))
    results = list(returned) if isinstance(returned, list | tuple) else [returned]
    if len(results) != count and (count or returned is not None):
        raise ValueError(f"{function!r} returned {len(results)} values to py_func, not {count}.")
    return [
        None
        if result is None
        else as_value(np.array(result, ndmin=1), getattr(result, "offsets", ()))
        for result in results[:count]
    ]
