"""Layers that make, join and convert tensors."""

from feedline.paddle._namespace import namespace
from feedline.paddle.fluid.layers._scope import other_layers

__all__, __getattr__, __dir__ = namespace(
    __name__,
    {
        "program.layers.indexing": "argmax argmin reverse",
        "program.layers.math": "cast sums",
        "program.layers.shapes": "concat",
        "program.layers.tensor": """
            assign create_global_var create_parameter create_tensor fill_constant
            fill_constant_batch_size_like ones ones_like zeros zeros_like
        """,
    },
    other_layers(__name__),
)
