"""`fluid.embedding` and `fluid.one_hot`, whose ids need no last axis of size 1."""

from feedline.paddle.fluid._exports import exported

__getattr__, __dir__ = exported(__name__, ["program.layers.lookup"])
