"""The aid for writing a layer by hand."""

from feedline.paddle._namespace import namespace

__all__, __getattr__, __dir__ = namespace(__name__, {"program.layers.helper": "LayerHelper"})
