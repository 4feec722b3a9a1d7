"""Options of parameters."""

from feedline.paddle._namespace import namespace

__all__, __getattr__, __dir__ = namespace(__name__, {"program.param_attr": "ParamAttr"})
