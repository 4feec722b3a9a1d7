"""Comparisons and counting. Branches and loops are out of scope."""

from feedline.paddle._namespace import namespace
from feedline.paddle.fluid.layers._scope import other_layers

__all__, __getattr__, __dir__ = namespace(
    __name__,
    {
        "program.layers.compare": """
            equal greater_equal greater_than less_equal less_than not_equal
        """,
        "program.layers.tensor": "increment",
    },
    other_layers(__name__),
)
