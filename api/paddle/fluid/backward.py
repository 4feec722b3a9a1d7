"""Gradients as graph."""

from feedline.paddle._namespace import namespace

__all__, __getattr__, __dir__ = namespace(
    __name__, {"program.backward": "append_backward calc_gradient=gradients gradients"}
)
