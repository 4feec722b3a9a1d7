"""Range checks on labels and ids. CuPy wraps any bad index, and NumPy a negative one, silently."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import NDArray

from feedline.executor.devices import Array
from feedline.program.errors import op_error
from feedline.program.graph import Operator
from feedline.program.graph.operator import as_arguments
from feedline.program.ops.base import Context, IndexRange, Op, Spec


class IndexCheck(NamedTuple):
    name: str
    bounds: IndexRange
    user: Operator

    def verify(self, values: NDArray[Any]) -> None:
        _, size, ignored = self.bounds
        if values.dtype.kind == "f" and (values % 1).any():
            warnings.warn(
                f"{self.name!r} holds fractions, which are cut to whole numbers for the "
                f"{self.user.type} at {self.user.origin}. Round them, or use soft labels.",
                stacklevel=1,
            )
        if 0 < values.size <= 64:  # lists beat two NumPy reductions
            few = values.ravel().tolist()
            if min(few) >= 0 and max(few) < size:
                return
        bad = (values < 0) | (values >= size)
        if ignored is not None:
            bad &= values != ignored
        if bad.any():
            at = int(bad.argmax())
            cause = (
                f"row {at * len(values) // values.size} of {self.name!r} holds {values.flat[at]}, "
                f"but only 0 to {size - 1} are valid. Fix the data, or enlarge the layer."
            )
            raise op_error(self.user.type, self.user.origin, cause)


class CheckIndices(Op, inputs="X*", outputs=""):
    """Checks indices that the program itself computed, just before the op that uses them."""

    type = "check_indices"
    user: Operator

    def compute(self, ctx: Context, arrays: list[Array]) -> tuple[()]:
        given = dict(zip(self.user.input_arg_names, arrays, strict=True))
        specs = [[Spec(given[n].shape, given[n].dtype) for n in ns] for ns in self.user.inputs]
        if (bounds := _bounds(self.user, specs)) is not None:
            (name,) = self.user.inputs[bounds.slot]
            ctx.machine.check_range(partial(self._verify, name), given[name], *bounds[1:])
        return ()

    def _verify(self, name: str, values: NDArray[Any], size: int, ignored: int | None) -> None:
        IndexCheck(name, IndexRange(0, size, ignored), self.user).verify(values)


class CheckInput(Op, outputs=""):
    """A check of an input as the first of the operators, so that it is recorded with them."""

    type = "check_indices"
    check: IndexCheck

    @classmethod
    def of(cls, check: IndexCheck) -> Operator:
        return replace(check.user, op=cls(check=check), inputs=((check.name,),), outputs=())

    def compute(self, ctx: Context, indices: Array) -> tuple[()]:
        ctx.machine.check_range(self._verify, indices, *self.check.bounds[1:])
        return ()

    def _verify(self, values: NDArray[Any], size: int, ignored: int | None) -> None:
        self.check.verify(values)


def place_checks(
    operators: Sequence[Operator], given: Collection[str], on_host: bool
) -> tuple[list[IndexCheck], list[Operator]]:
    """Checks for the inputs, to run before the step, and the operators with all other checks.

    Indices computed on a GPU go unchecked, as reading them would stall every step.
    """
    sources = {name: name for name in given}  # the input whose values each variable holds
    on_inputs, checked = {}, []
    for operator in operators:
        inputs = operator.input_arg_names
        if (bounds := _bounds(operator, operator.specs)) is not None:
            source = sources.get(operator.inputs[bounds.slot][0])
            if source is not None and bounds.size > 0:
                on_inputs[source, *bounds[1:]] = IndexCheck(source, bounds, operator)
            elif on_host:
                check = CheckIndices(user=operator)
                checked.append(replace(operator, op=check, inputs=(tuple(inputs),), outputs=()))
        checked.append(operator)
        source = sources.get(inputs[0]) if operator.op.keeps_values else None
        for position, name in enumerate(operator.output_arg_names):
            if source is not None and position == 0:
                sources[name] = source
            else:
                sources.pop(name, None)
    return list(on_inputs.values()), checked


def _bounds(operator: Operator, specs: Sequence[Sequence[Spec]]) -> IndexRange | None:
    if type(operator.op).index_range is Op.index_range:
        return None
    return operator.op.index_range(*as_arguments(operator.op.inputs, list(map(list, specs))))
