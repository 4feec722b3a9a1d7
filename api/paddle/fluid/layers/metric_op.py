"""Metrics that are computed in the graph."""

from feedline.paddle._namespace import namespace
from feedline.paddle.fluid.layers._scope import refuse_layers

__all__, __getattr__, __dir__ = namespace(
    __name__, {"program.layers.metrics": "accuracy auc"}, refuse_layers(__name__)
)
