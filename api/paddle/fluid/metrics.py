"""Metrics that are accumulated on the host, over fetched values."""

from feedline.paddle.fluid._exports import exported

__getattr__, __dir__ = exported(__name__, ["program.metrics", "program.layers.detection"])
