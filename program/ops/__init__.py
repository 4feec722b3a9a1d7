"""The ops, by subject. `base` says what an op is."""

import importlib
import pkgutil

from feedline.program.ops.base import OPS, Op


def all_ops() -> dict[str, type[Op]]:
    """Every op by its type."""
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        importlib.import_module(module.name)
    return OPS
