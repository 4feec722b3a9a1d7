"""`fluid.contrib`, of which only `reader` is supported."""

from feedline.paddle._namespace import namespace

__all__, __getattr__, __dir__ = namespace(
    __name__, {"paddle.fluid.contrib.reader": "distributed_batch_reader"}
)
