"""`fluid.layers`: every name of its submodules."""

from feedline.paddle._namespace import namespace
from feedline.paddle.fluid.layers import (
    control_flow,
    learning_rate_scheduler,
    loss,
    metric_op,
    nn,
    ops,
    sequence_lod,
    tensor,
)
from feedline.paddle.fluid.layers._scope import other_layers

_PARTS = control_flow, learning_rate_scheduler, loss, metric_op, nn, ops, sequence_lod, tensor

__all__, __getattr__, __dir__ = namespace(
    __name__,
    {
        **{part.__name__.removeprefix("feedline."): part.__all__ for part in _PARTS},
        "paddle.fluid.layers.io": "create_py_reader_by_data double_buffer py_reader read_file",
        "program.layers.io": "data=layers_data",
    },
    other_layers(__name__),
)
