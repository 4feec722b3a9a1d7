"""For torch programs: `from feedline.torch import DataLoader` in place of torch's own."""

try:
    from feedline.reader.loader.for_torch import DataLoader
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        "feedline.torch needs torch.\n  Fix: pip install torch, or use feedline.DataLoader, which "
        "gives NumPy arrays.",
        name="torch",
    ) from None

from feedline.reader.loader.interop import accept_in_torch
from feedline.reader.pipeline import Pipeline

accept_in_torch(Pipeline)

__all__ = ["DataLoader"]
