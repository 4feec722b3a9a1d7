"""Where layers come from, and what is said of those that are left out on purpose."""

import sys
from collections.abc import Callable
from typing import Any

from feedline.paddle.fluid._exports import exported
from feedline.unsupported import UnsupportedName, unsupported_names

SOURCES = (
    "program.layers",
    "program.training",
    "paddle.fluid.layers.io",
    "paddle.fluid.layers._debugging",
)

_TWO_STAGE_DETECTION = """
    box_decoder_and_assign collect_fpn_proposals distribute_fpn_proposals generate_mask_labels
    generate_proposal_labels generate_proposals prroi_pool psroi_pool roi_perspective_transform
    rpn_target_assign
"""


def missing_layer(module: str, name: str) -> Any:
    if name in _TWO_STAGE_DETECTION.split():
        raise UnsupportedName(
            f"{module.removeprefix('feedline.')}.{name} is not supported: two-stage detection "
            "layers are out of scope for feedline. Run `feedline check PATH` to list all such uses."
        )
    return unsupported_names(module)(name)


def part_of_layers(module: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Paddle's versions moved layers between submodules, so each also answers for the others."""

    def sibling(name: str) -> Any:
        layers = sys.modules[module.rpartition(".")[0]]
        if not name.startswith("__") and name in layers.__all__:
            return getattr(layers, name)
        return missing_layer(module, name)

    return exported(module, SOURCES, fallback=sibling)
