"""Libraries that only some formats need."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which extra of feedline brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs the module {module}, which failed to import: {error}.\n"
            f"  Fix: pip install 'feedline[{extra}]'"
        ) from error
