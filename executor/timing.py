"""What the profile calls an operator."""

import os

from feedline.program.graph import Operator


def title(operator: Operator) -> str:
    return f"{operator.type} ({os.path.basename(operator.origin.file)}:{operator.origin.line})"
