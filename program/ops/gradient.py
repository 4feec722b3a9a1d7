"""The one op that the backward pass is made of."""

from typing import TYPE_CHECKING

from feedline.program.ops.base import Op, Slot

if TYPE_CHECKING:
    from feedline.program.graph.operator import Operator


class Gradient(Op):
    """Calls `grad` of a forward operator.

    Its inputs are the gradients of that operator's differentiable outputs, those outputs and its
    inputs. Its outputs are the gradients of those inputs.
    """

    def __init__(self, forward: "Operator") -> None:
        results, inputs = forward.op.outputs[: forward.op.differentiable], forward.op.inputs
        self.forward = forward
        vars(self).update(
            type=f"{forward.type}_grad",
            inputs=(*map(_gradient_of, results), *results, *inputs),
            outputs=tuple(map(_gradient_of, inputs)),
        )


def _gradient_of(slot: Slot) -> Slot:
    return slot._replace(name=f"{slot.name}@GRAD")
