"""Functions of one tensor."""

from feedline.paddle._namespace import namespace
from feedline.paddle.fluid.layers._scope import other_layers

__all__, __getattr__, __dir__ = namespace(
    __name__,
    {
        "program.layers.activations": """
            abs ceil cos exp floor logsigmoid reciprocal round rsqrt sigmoid sin softplus softsign
            sqrt square tanh thresholded_relu
        """
    },
    other_layers(__name__),
)
