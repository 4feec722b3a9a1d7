"""`fluid.layers`: every name of its submodules, `utils` apart."""

import sys
import types

from feedline.paddle.fluid._exports import exported
from feedline.paddle.fluid.layers._scope import SOURCES

_PARTS = """
    control_flow detection io learning_rate_scheduler loss metric_op nn ops rnn sequence_lod tensor
"""

__getattr__, __dir__ = exported(__name__, SOURCES, _PARTS.split())


class _Layers(types.ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        # Importing the submodule `rnn` must not hide the layer of that name.
        if not (name == "rnn" and isinstance(value, types.ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Layers
