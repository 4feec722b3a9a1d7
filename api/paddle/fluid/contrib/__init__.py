"""`fluid.contrib`: additions to Fluid, of which a few are supported."""

from feedline.paddle._namespace import namespace

__all__, __getattr__, __dir__ = namespace(
    __name__,
    {
        "paddle.fluid.contrib.layers": "BasicGRUUnit BasicLSTMUnit basic_gru basic_lstm",
        "paddle.fluid.contrib.memory_usage_calc": "memory_usage",
        "paddle.fluid.contrib.reader": "distributed_batch_reader",
    },
)
