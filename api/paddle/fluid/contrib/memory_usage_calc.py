"""`fluid.contrib.memory_usage`."""

import math

from feedline.program.graph import Program
from feedline.unsupported import unsupported_names

__all__ = ["memory_usage"]


def memory_usage(program: Program, batch_size: int) -> tuple[float, float, str]:
    """Fluid's rough bounds on the size of all results, and their unit. A run reuses memory."""
    if batch_size <= 0:
        raise ValueError(f"batch_size must be 1 or more, not {batch_size}.")
    block = program.global_block()
    results = map(block.var, {name for op in block.ops for name in op.output_arg_names})
    total: float = sum(
        math.prod(batch_size if size < 0 else size for size in var.shape) * var.numpy_dtype.itemsize
        for var in results
    )
    unit = "B"
    for larger in ("KB", "MB"):
        if total > 1024:
            total, unit = total / 1024, larger
    return total * 1.05, total * 1.1, unit


__getattr__ = unsupported_names(__name__)
