"""Losses."""

from feedline.paddle._namespace import namespace
from feedline.paddle.fluid.layers._scope import other_layers

__all__, __getattr__, __dir__ = namespace(
    __name__,
    {
        "program.layers.losses": """
            cross_entropy mse_loss sigmoid_cross_entropy_with_logits softmax_with_cross_entropy
            square_error_cost
        """
    },
    other_layers(__name__),
)
