"""The op through which a reader's batches enter a program."""

from typing import Any

from feedline.program.ops.base import Op


class Read(Op, type="read", inputs="", outputs="Out*"):
    """Has no kernel: the executor takes one batch from `reader` per run and fills the outputs."""

    reader: Any = None
