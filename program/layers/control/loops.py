"""Loops that run while a condition holds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from feedline.program.errors import user_origin
from feedline.program.exports import export
from feedline.program.graph import Variable, default_main_program
from feedline.program.layers.control.branches import require_condition
from feedline.program.layers.structures import assert_same_structure, flatten, pack_sequence_as
from feedline.program.layers.tensor import assign
from feedline.program.ops.control import blocks


@export("layers.control_flow")
class While:
    """Repeats its block while `cond` holds. The block assigns to what it carries, and to `cond`."""

    def __init__(self, cond: Variable, is_test: bool = False, name: str | None = None) -> None:
        self.cond_var, self.is_test = require_condition(cond, "While"), is_test

    @contextmanager
    def block(self) -> Iterator[None]:
        outer, origin = default_main_program().current_block(), user_origin()
        with outer.program.in_new_block() as body:
            yield
        op = blocks.While(sub_block=body.idx, is_test=bool(self.is_test))
        outer.append(op, (self.cond_var,), (), origin=origin)


@export("layers.control_flow")
def while_loop(
    cond: Callable[..., Variable],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    is_test: bool = False,
    name: str | None = None,
) -> Sequence[Any]:
    """Assign `body(*loop_vars)` to `loop_vars` while `cond(*loop_vars)` holds, and return them."""
    if not (callable(cond) and callable(body) and isinstance(loop_vars, list | tuple)):
        raise TypeError("while_loop takes two functions, and a list or tuple of variables.")
    if not loop_vars:
        raise ValueError("loop_vars is empty. List the variables that the loop carries.")
    carried = _variables(loop_vars, "loop_vars")
    goes_on = require_condition(cond(*loop_vars), "while_loop")
    with While(goes_on, is_test).block():
        results = body(*pack_sequence_as(loop_vars, carried))  # it may change a list or a dict
        results = results if isinstance(results, list | tuple) else [results]
        try:
            assert_same_structure(results, loop_vars, check_types=False)
        except ValueError as error:
            raise ValueError(f"body must return a value for each of loop_vars: {error}") from None
        still = cond(*results)
        names = [var.name for var in carried]
        values = [
            # One that an earlier assignment would overwrite is set aside first.
            assign(new) if new.name in names[:at] else new
            for at, new in enumerate(_variables(results, "what body returns"))
        ]
        for new, old in zip([*values, still], [*carried, goes_on], strict=True):
            if new.name != old.name:
                assign(new, old)
    return loop_vars


def _variables(structure: Any, place: str) -> list[Variable]:
    found: list[Variable] = flatten(structure)
    for value in found:
        if not isinstance(value, Variable):
            raise TypeError(
                f"while_loop carries Variables, but there is {value!r} in {place}. "
                "Use layers.fill_constant."
            )
    return found
