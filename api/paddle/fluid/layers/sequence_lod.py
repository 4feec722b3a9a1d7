"""Layers over batches of sequences."""

from feedline.paddle._namespace import namespace
from feedline.paddle.fluid.layers._scope import other_layers

__all__, __getattr__, __dir__ = namespace(
    __name__,
    {
        "program.layers.sequence": """
            sequence_conv sequence_expand_as sequence_first_step sequence_last_step sequence_mask
            sequence_pad sequence_pool sequence_reverse sequence_softmax sequence_unpad
        """
    },
    other_layers(__name__),
)
