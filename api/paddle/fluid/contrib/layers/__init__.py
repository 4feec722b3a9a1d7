"""Layers that Paddle kept outside `fluid.layers`."""

from feedline.paddle.fluid._exports import exported

__getattr__, __dir__ = exported(__name__, ["program.layers"], ["rnn_impl"])
