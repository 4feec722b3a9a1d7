"""Common stacks of layers."""

from feedline.paddle._namespace import namespace

__all__, __getattr__, __dir__ = namespace(
    __name__, {"program.layers.nets": "glu img_conv_group sequence_conv_pool simple_img_conv_pool"}
)
