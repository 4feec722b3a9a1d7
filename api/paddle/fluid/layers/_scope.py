"""Where layers come from."""

import sys
from collections.abc import Callable
from typing import Any

from feedline.paddle.fluid._exports import exported
from feedline.unsupported import reason_for, unsupported_names

SOURCES = (
    "program.layers",
    "program.training",
    "paddle.fluid.layers.io",
    "paddle.fluid.layers._debugging",
)


def part_of_layers(module: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Paddle's versions moved layers between submodules, so each also answers for the others."""

    def sibling(name: str) -> Any:
        layers = sys.modules[module.rpartition(".")[0]]
        is_left_out = reason_for(f"paddle.fluid.layers.{name}")
        if not name.startswith("__") and (name in layers.__all__ or is_left_out):
            return getattr(layers, name)
        return unsupported_names(module)(name)

    return exported(module, SOURCES, fallback=sibling)
