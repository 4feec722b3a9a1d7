"""Helpers for arguments and for nested structures of variables."""

from feedline.paddle.fluid._exports import exported

__getattr__, __dir__ = exported(__name__, ["program.layers.structures"])
