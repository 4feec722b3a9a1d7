"""Single-stage object detection."""

from feedline.paddle.fluid.layers._scope import part_of_layers

__getattr__, __dir__ = part_of_layers(__name__)
