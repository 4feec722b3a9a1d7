"""Recurrent units, and stacks of them."""

from feedline.paddle.fluid._exports import exported

__getattr__, __dir__ = exported(__name__, ["program.layers"])
