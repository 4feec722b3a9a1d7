"""Batches of sequences."""

from feedline.paddle._namespace import namespace

__all__, __getattr__, __dir__ = namespace(__name__, {"executor.tensor": "create_lod_tensor"})
