"""`fluid.incubate`, of which `data_generator` is supported."""

from feedline.paddle._namespace import namespace

__all__, __getattr__, __dir__ = namespace(__name__, {})
__all__ += ["data_generator"]
