"""Metrics that are computed in the graph."""

from feedline.paddle._namespace import namespace
from feedline.paddle.fluid.layers._scope import other_layers

__all__, __getattr__, __dir__ = namespace(
    __name__, {"program.layers.metrics": "accuracy auc"}, other_layers(__name__)
)
