"""The one op that the backward pass is made of."""

from typing import TYPE_CHECKING

from feedline.program.ops.base import Op, Slot

if TYPE_CHECKING:
    from feedline.program.graph.operator import Operator


class Gradient(Op):
    """Calls `grad` of a forward operator.

    Its inputs are the gradient of that operator's first output, the output itself and its
    inputs. Its outputs are the gradients of those inputs.
    """

    def __init__(self, forward: "Operator") -> None:
        result, inputs = forward.op.outputs[0], forward.op.inputs
        self.forward = forward
        vars(self).update(
            type=f"{forward.type}_grad",
            inputs=(_gradient_of(result), result, *inputs),
            outputs=tuple(map(_gradient_of, inputs)),
        )


def _gradient_of(slot: Slot) -> Slot:
    return slot._replace(name=f"{slot.name}@GRAD")
